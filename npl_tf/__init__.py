"""npl_tf"""
