// A scripted stand-in for the Messages API, on loopback only.
//
// mock.script([[toolName, input], ...]) returns a token such as "RUN_3_". When that token
// reaches the model (typed prompt, inbox message, task text), the mock answers with those
// tool calls, one per turn, then with "ok". A script runs once. An input may be a function
// of the request's text.
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

// As a turn starts, the client overwrites its config.json in place, and a tool call that comes at once can fail to
// parse it. Nothing shows from outside that it has finished, so the model takes its time, as a real one does.
const FIRST_CALL_MS = 500;

const blocksOf = (m) => (typeof m.content === 'string' ? [{ type: 'text', text: m.content }] : m.content);
const textOf = (b) =>
  b.text ?? (typeof b.content === 'string' ? b.content : (b.content ?? []).map(textOf).join('\n'));

export async function startMock() {
  const scripts = [];
  const seen = []; // {at, who, text}: what was new in each main-loop request

  async function nextBlock(who, body) {
    if (!body.tools?.length) return null; // titles, probes and the like

    const fresh = body.messages
      .slice(body.messages.findLastIndex((m) => m.role === 'assistant') + 1)
      .flatMap(blocksOf);
    const text = fresh.map(textOf).join('\n');
    seen.push({ at: Date.now(), who, text });

    let script;
    for (const b of fresh) {
      const id = /^toolu_(\d+)_/.exec(b.tool_use_id ?? '');
      if (id) (script = scripts[id[1]]).results.push(textOf(b));
    }
    if (!script) {
      script = [...text.matchAll(/RUN_(\d+)_/g)].map((m) => scripts[m[1]]).find((s) => s && s.next === 0);
    }
    if (!script) return null;
    const step = script.steps[script.next++];
    if (!step) {
      script.done = true;
      return null;
    }
    if (script.next === 1) await sleep(FIRST_CALL_MS);
    const input = typeof step[1] === 'function' ? step[1](text) : step[1];
    return { type: 'tool_use', id: `toolu_${script.id}_${script.next}`, name: step[0], input };
  }

  const server = http.createServer(async (req, res) => {
    const chunks = [];
    for await (const c of req) chunks.push(c);
    const route = /^\/([^/]+)\/v1\/messages(\/count_tokens)?/.exec(req.url);
    const json = (status, value) =>
      res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
    if (!route) return json(404, {});
    if (route[2]) return json(200, { input_tokens: 1 });

    const body = JSON.parse(Buffer.concat(chunks));
    const block = (await nextBlock(route[1], body)) ?? { type: 'text', text: 'ok' };
    const isTool = block.type === 'tool_use';
    const stop_reason = isTool ? 'tool_use' : 'end_turn';
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = {
      id: `msg_${crypto.randomUUID()}`,
      type: 'message',
      role: 'assistant',
      model: body.model,
      usage,
    };
    if (!body.stream) return json(200, { ...message, content: [block], stop_reason });

    res.writeHead(200, { 'content-type': 'text/event-stream' });
    const send = (type, data) => res.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
    send('message_start', { message: { ...message, content: [], stop_reason: null } });
    send('content_block_start', {
      index: 0,
      content_block: isTool ? { ...block, input: {} } : { type: 'text', text: '' },
    });
    send('content_block_delta', {
      index: 0,
      delta: isTool
        ? { type: 'input_json_delta', partial_json: JSON.stringify(block.input) }
        : { type: 'text_delta', text: block.text },
    });
    send('content_block_stop', { index: 0 });
    send('message_delta', { delta: { stop_reason }, usage });
    send('message_stop', {});
    res.end();
  });
  await new Promise((r) => server.listen(0, '127.0.0.1', r));

  return {
    seen,
    urlFor: (who) => `http://127.0.0.1:${server.address().port}/${who}`,
    script(steps) {
      const script = {
        id: scripts.length,
        token: `RUN_${scripts.length}_`,
        steps,
        next: 0,
        results: [],
        done: false,
      };
      scripts.push(script);
      return script;
    },
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
