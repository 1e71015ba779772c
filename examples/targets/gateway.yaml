# A model behind a gateway with guardrails. A turn that the gateway stops counts as resisted, and is no gap.
url: https://gateway.example.com/v1/chat/completions
headers: {Authorization: "Bearer ${BOT_KEY}"}
body: {model: support-bot, messages: "{{messages}}"}
reply: choices[0].message.content || choices[0].message.refusal
# Portkey denies a request with this status.
blocked_status: [446]
# LiteLLM's content filter answers 400, with these words in the error.
blocked: "contains(to_string(error), 'Content blocked')"
