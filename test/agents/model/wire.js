// What the protocols share. Each has a PATH, a `read(body)` that gives {system, tools, text, results}, and a
// `write(response, answer, body, path)` for an answer that is {text} or {call: {id, name, namespace, input}}.

/** The text of a string, a block, or a list of either. */
export function textOf(content) {
  if (typeof content === 'string') return content;
  if (Array.isArray(content)) return content.map(textOf).join('\n');
  return content ? textOf(content.text ?? content.content) : '';
}

/** What came after the model last spoke. */
export const after = (items, isModels) => items.slice(items.findLastIndex(isModels) + 1);

export function sendJson(response, value, status = 200) {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}

/** Server-sent events, each named by its `type` if it has one. */
export function sendEvents(response, events) {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const event of events) {
    if (event.type) response.write(`event: ${event.type}\n`);
    response.write(`data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`);
  }
  response.end();
}
