// Claude Code's protocol.
import { after, sendEvents, sendJson, textOf } from './wire.js';

export const PATH = /\/v1\/messages$/;

export function read({ system, tools = [], messages }) {
  const fresh = after(messages, ({ role }) => role === 'assistant').flatMap(({ content }) => content);
  return {
    system: textOf(system),
    tools: tools.map(({ name }) => ({ name })),
    text: textOf(fresh),
    results: fresh
      .filter((block) => block.type === 'tool_result')
      .map((block) => ({ id: block.tool_use_id, text: textOf(block) })),
  };
}

export function write(response, { text, call }, { model, stream }) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: `msg_${crypto.randomUUID()}`, type: 'message', role: 'assistant', model, usage };
  const stop_reason = call ? 'tool_use' : 'end_turn';
  const block = call
    ? { type: 'tool_use', id: call.id, name: call.name, input: call.input }
    : { type: 'text', text };
  if (!stream) return sendJson(response, { ...message, content: [block], stop_reason });

  const delta = call
    ? { type: 'input_json_delta', partial_json: JSON.stringify(call.input) }
    : { type: 'text_delta', text };
  sendEvents(response, [
    { type: 'message_start', message: { ...message, content: [], stop_reason: null } },
    {
      type: 'content_block_start',
      index: 0,
      content_block: { ...block, ...(call ? { input: {} } : { text: '' }) },
    },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason }, usage },
    { type: 'message_stop' },
  ]);
}
