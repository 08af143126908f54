// Gemini CLI's protocol.
import { after, sendEvents, sendJson, textOf } from './wire.js';

export const PATH = /:(streamG|g)enerateContent$/;

const resultOf = ({ response }) => textOf(response.output ?? response.error ?? JSON.stringify(response));

export function read({ systemInstruction, tools = [], contents }) {
  const fresh = after(contents, ({ role }) => role === 'model').flatMap(({ parts }) => parts);
  return {
    system: textOf(systemInstruction?.parts),
    tools: tools.flatMap((tool) => tool.functionDeclarations ?? []).map(({ name }) => ({ name })),
    text: textOf(fresh.map((part) => (part.functionResponse ? resultOf(part.functionResponse) : part))),
    results: fresh
      .flatMap((part) => part.functionResponse ?? [])
      .map((result) => ({ id: result.id, text: resultOf(result) })),
  };
}

export function write(response, { text, call }, body, path) {
  const part = call ? { functionCall: { id: call.id, name: call.name, args: call.input } } : { text };
  const answer = {
    candidates: [{ index: 0, content: { role: 'model', parts: [part] }, finishReason: 'STOP' }],
    usageMetadata: { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 },
  };
  if (path.endsWith(':streamGenerateContent')) sendEvents(response, [answer]);
  else sendJson(response, answer);
}
