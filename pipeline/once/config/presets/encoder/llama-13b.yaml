model: huggyllama/llama-13b
revision: bf57045473f207bb1de1ed035ace226f4d9f9bba
depth: 40
