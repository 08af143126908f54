// Codex's protocol.
import { after, sendEvents, textOf } from './wire.js';

export const PATH = /\/v1\/responses$/;

const isModels = ({ role, type }) => role === 'assistant' || type === 'function_call';
const isSystem = ({ role }) => role === 'developer' || role === 'system';

export function read({ instructions, tools = [], input }) {
  const fresh = after(input, isModels).filter((item) => !isSystem(item));
  return {
    system: textOf([instructions, ...input.filter(isSystem)]),
    tools: tools.flatMap((tool) =>
      tool.type === 'namespace'
        ? tool.tools.map(({ name }) => ({ namespace: tool.name, name }))
        : { name: tool.name ?? tool.type },
    ),
    text: textOf(fresh.map((item) => item.output ?? item)),
    results: fresh
      .filter(({ type }) => type === 'function_call_output')
      .map(({ call_id, output }) => ({ id: call_id, text: textOf(output) })),
  };
}

export function write(response, { text, call }) {
  const id = crypto.randomUUID();
  const item = call
    ? {
        type: 'function_call',
        call_id: call.id,
        namespace: call.namespace,
        name: call.name,
        arguments: JSON.stringify(call.input),
      }
    : { type: 'message', id: `msg_${id}`, role: 'assistant', content: [{ type: 'output_text', text }] };
  const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };
  sendEvents(response, [
    { type: 'response.created', response: { id: `resp_${id}` } },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { id: `resp_${id}`, usage } },
  ]);
}
