// The harness itself: each real client answers, calls an MCP tool, stays busy, exits and is killed.
import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { Agent, CLIENTS } from '../agent.js';
import { ScriptedModel } from '../model/server.js';

const ECHO_SERVER = [process.execPath, fileURLToPath(new URL('../echo-server.js', import.meta.url))];

const model = await ScriptedModel.start();
for (const client of CLIENTS) {
  const ok = (what) => console.log(`ok ${client}: ${what}`);
  const agent = new Agent(client, { model });
  const hasMcp = client !== 'pi';
  if (hasMcp) agent.addMcpServer('probe', ECHO_SERVER);
  await agent.start();

  model.script([], { when: /capital of Peru/, who: client, answer: 'It is Lima.' });
  await agent.prompt('Name the capital of Peru');
  await agent.untilScreen('It is Lima.');
  await agent.untilIdle();
  const { system, tools } = await model.untilSeen(client, 'capital of Peru');
  assert.ok(system.length > 0 && tools.length > 0);
  ok('a prompt is answered');

  if (hasMcp) {
    const results = await agent.run([
      ['probe/echo', { text: 'one' }],
      ['probe/echo', (text) => ({ text: /echoed one/.exec(text)[0] })],
    ]);
    assert.match(results[0], /echoed one/);
    assert.match(results[1], /echoed echoed one/);
    ok('an MCP tool is called');
  }

  const held = await agent.keepBusy({ answer: 'Released.' });
  assert.doesNotMatch(agent.screen(), /Released\./);
  held.release();
  await agent.untilScreen('Released.');
  await agent.untilIdle();
  ok('it is busy while the answer is held');

  await agent.exit();
  await agent.start();
  await agent.kill();
  ok('it exits, starts again and is killed');
}
model.close();
