// The protocol of OpenCode and pi.
import { after, sendEvents, textOf } from './wire.js';

export const PATH = /\/v1\/chat\/completions$/;

const isSystem = ({ role }) => role === 'developer' || role === 'system';

export function read({ tools = [], messages }) {
  const fresh = after(messages, ({ role }) => role === 'assistant').filter((message) => !isSystem(message));
  return {
    system: textOf(messages.filter(isSystem)),
    tools: tools.map((tool) => ({ name: tool.function.name })),
    text: textOf(fresh),
    results: fresh
      .filter(({ role }) => role === 'tool')
      .map((message) => ({ id: message.tool_call_id, text: textOf(message) })),
  };
}

export function write(response, { text, call }, { model }) {
  const chunk = { id: `chatcmpl-${crypto.randomUUID()}`, object: 'chat.completion.chunk', created: 0, model };
  const content = call ? { tool_calls: [toolCall(call)] } : { content: text };
  const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
  sendEvents(response, [
    { ...chunk, choices: [{ index: 0, delta: { role: 'assistant', ...content } }] },
    { ...chunk, choices: [{ index: 0, delta: {}, finish_reason: call ? 'tool_calls' : 'stop' }], usage },
    '[DONE]',
  ]);
}

function toolCall({ id, name, input }) {
  return { index: 0, id, type: 'function', function: { name, arguments: JSON.stringify(input) } };
}
