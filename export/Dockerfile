# From the folder that holds models/ and export/:
#   docker build -f export/Dockerfile -t npl-serving .
#   docker run --rm -p 127.0.0.1:8500:8500 -p 127.0.0.1:8501:8501 npl-serving
ARG SERVING_VERSION=latest
FROM tensorflow/serving:${SERVING_VERSION}

COPY models/ /models/
COPY export/models.config export/batching.config /config/

ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", \
    "--model_config_file=/config/models.config", \
    "--enable_batching=true", "--batching_parameters_file=/config/batching.config"]
