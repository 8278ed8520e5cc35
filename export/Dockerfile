# From the folder that holds models/ and export/:
#   docker build -f export/Dockerfile -t npl-serving .
#   docker run --rm -p 127.0.0.1:8500:8500 -p 127.0.0.1:8501:8501 npl-serving
# The official image is built for amd64 only.
ARG SERVING_VERSION=2.20.0
FROM --platform=linux/amd64 tensorflow/serving:${SERVING_VERSION}

COPY models/ /models/
COPY export/models.config export/batching.config /config/

ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", \
    "--model_config_file=/config/models.config", \
    "--enable_batching=true", "--enable_per_model_batching_parameters=true", \
    "--batching_parameters_file=/config/batching.config"]
