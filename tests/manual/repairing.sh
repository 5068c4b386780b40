# shellcheck shell=bash
ln -s "${models:?}/silero/model.onnx" silero_vad.onnx
