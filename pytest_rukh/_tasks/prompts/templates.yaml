# The wording is our own; the syntaxes are those that these models were trained to write.
json:
  parser: json
  system: |-
    You can call these tools:
    {tools}
    To call one, reply with nothing but {"name": "tool", "arguments": {"key": "value"}}, or a list of such objects to call several. If no tool fits, say so in plain words.
json-examples:
  parser: json
  tools: lines
  refusal: no tool fits
  system: |-
    Answer with one JSON tool call, or with "No tool fits." The tools:
    {tools}
  examples:
    - {role: user, content: "With the tool paint(colour: string, coats: integer): put two coats of green on it."}
    - {role: assistant, content: '{"name": "paint", "arguments": {"colour": "green", "coats": 2}}'}
    - {role: user, content: "With the tool paint(colour: string, coats: integer): who wrote Emma?"}
    - {role: assistant, content: No tool fits.}
hermes:
  parser: hermes
  result: "<tool_response>\n{text}\n</tool_response>"
  system: |-
    You can call these tools:
    <tools>
    {tools}
    </tools>
    Write each call as <tool_call>{"name": "tool", "arguments": {"key": "value"}}</tool_call>. If no tool fits, say so in plain words.
rwkv:
  parser: fenced
  tools: lines
  raw: {collapse_blank_lines: true}
  prefill: " ```json\n"
  stop: ["\n```", "\n\nUser:"]
  system: |-
    Tools:
    {tools}
    Reply with {"name": "tool", "arguments": {"key": "value"}}, a list of such objects, or [] if no tool fits.
rwkv-tags:
  parser: hermes
  tools: lines
  raw: {collapse_blank_lines: true}
  stop: ["\n\nUser:"]
  system: |-
    Tools:
    {tools}
    Write each call as <tool_call>{"name": "tool", "arguments": {"key": "value"}}</tool_call>. If no tool fits, say so in plain words.
llama:
  parser: json
  system: |-
    You can call these tools:
    {tools}
    To call one, reply with nothing but {"name": "tool", "parameters": {"key": "value"}}. If no tool fits, say so in plain words.
xlam:
  parser: json
  system: |-
    You can call these tools:
    {tools}
    Reply with nothing but {"tool_calls": [{"name": "tool", "arguments": {"key": "value"}}]}. If no tool fits, leave the list empty.
mistral:
  parser: mistral
  system: |-
    You can call these tools:
    {tools}
    To call them, write [TOOL_CALLS][{"name": "tool", "arguments": {"key": "value"}}]. If no tool fits, say so in plain words.
python:
  parser: python
  system: |-
    You can call these tools:
    {tools}
    Reply with nothing but a list of calls, as in [tool(key="value")]. If no tool fits, say so in plain words.
granite:
  parser: granite
  system: |-
    You can call these tools:
    {tools}
    Write each call as <function_call> {"name": "tool", "arguments": {"key": "value"}}. If no tool fits, say so in plain words.
functionary:
  parser: functionary
  system: |-
    You can call these tools:
    {tools}
    Write each call as <function=tool>{"key": "value"}</function>. If no tool fits, say so in plain words.
qwen-coder:
  parser: qwen-coder
  system: |-
    You can call these tools:
    {tools}
    Write each call as <tool_call><function=tool><parameter=key>value</parameter></function></tool_call>. If no tool fits, say so in plain words.
glm:
  parser: glm
  system: |-
    You can call these tools:
    {tools}
    Write each call as <tool_call>tool<arg_key>key</arg_key><arg_value>value</arg_value></tool_call>. If no tool fits, say so in plain words.
native:
  parser: hermes
  tools: native
  system: ""
