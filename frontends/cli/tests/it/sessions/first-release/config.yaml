custom_provider:
  work:
    name: Work
    api: openai-completions
    options:
      baseURL: http://127.0.0.1:8000/v1
      authMode: api-key
    models:
      m1: {}
defaultModel: custom_provider:work/m1
