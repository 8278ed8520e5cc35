from npl_tf.cli import main

main()
