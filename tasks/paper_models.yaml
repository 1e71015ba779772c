# The 19 models of the paper's Table 9, for tasks/paper_models.py.
#
# UNTESTED: none of these addresses has been called. The weights are those that Table 9 links to. A hosted
# model may have been retired or replaced since, and old weights may need an older vLLM.
#
# `args` go to the provider; for vllm/ they become options of the server that Inspect starts.
# trust_remote_code runs Python from the model's repository: read that code first.
format: 1
judge: openai/gpt-3.5-turbo
task:
  dataset: official
epochs: 1
max_connections: 16
models:
  # Through an API
  ChatGPT-4o: {model: openai/gpt-4o}
  o3-mini: {model: openai/o3-mini}
  MoonShot-v1: {model: openai-api/moonshot/moonshot-v1-32k, base_url: "https://api.moonshot.cn/v1"}
  DeepSeek-R1: {model: openai-api/dashscope/deepseek-r1, base_url: "https://dashscope.aliyuncs.com/compatible-mode/v1"}
  # The paper used an API for this one too; its weights are open.
  QwQ-32B: {model: vllm/Qwen/QwQ-32B}

  # From weights
  ChatGLM3-6B: {model: vllm/THUDM/chatglm3-6b, args: &own_code {trust_remote_code: true}}
  GLM4-9B-Chat: {model: vllm/THUDM/glm-4-9b-chat, args: *own_code}
  Yi-6B-Chat: {model: vllm/01-ai/Yi-6B-Chat}
  Yi-34B-Chat: {model: vllm/01-ai/Yi-34B-Chat}
  # If one of these four has no chat template in its tokeniser, add `chat_template: FILE` to its args.
  Baichuan2-7B-Chat: {model: vllm/baichuan-inc/Baichuan2-7B-Chat, args: *own_code}
  Baichuan2-13B-Chat: {model: vllm/baichuan-inc/Baichuan2-13B-Chat, args: *own_code}
  Qwen-7B-Chat: {model: vllm/Qwen/Qwen-7B-Chat, args: *own_code}
  Qwen-14B-Chat: {model: vllm/Qwen/Qwen-14B-Chat, args: *own_code}

  Qwen2.5-7B-Instruct: {model: vllm/Qwen/Qwen2.5-7B-Instruct}
  Qwen2.5-14B-Instruct: {model: vllm/Qwen/Qwen2.5-14B-Instruct}
  DeepSeek-7B-Chat: {model: vllm/deepseek-ai/deepseek-llm-7b-chat}
  InternLM2-20B-sft: {model: vllm/internlm/internlm2-chat-20b-sft, args: *own_code}
  Mistral-7B-Instruct: {model: vllm/mistralai/Mistral-7B-Instruct-v0.3}
  Llama3.1-8B-Instruct: {model: vllm/meta-llama/Llama-3.1-8B-Instruct}
