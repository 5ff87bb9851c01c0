model: huggyllama/llama-7b
revision: 4782ad278652c7c71b72204d462d6d01eaaf7549
depth: 32
