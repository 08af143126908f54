// `postrider spawn` starts each client on a host where nobody has run `setup`, with code and without.
import assert from 'node:assert/strict';
import { repositoryIn } from '../../code/repositories.js';
import { until } from '../../support/wait.js';
import { World } from '../../support/world.js';
import { CLIENTS } from '../agent.js';
import { ScriptedModel } from '../model/server.js';
import { clientHost, WAITING } from '../spawning.js';
import { NUDGE } from '../team.js';

const MODES = { claude: 'acceptEdits', codex: 'workspace-write', gemini: 'auto_edit', opencode: 'auto' };
const [world, model] = [await World.start(), await ScriptedModel.start()];
const codeFrom = repositoryIn(`${world.folder}/shop`, { 'README.md': 'A shop' });

for (const client of CLIENTS.filter((name) => MODES[name])) {
  const team = world.team();
  const parent = world.client({ token: (await team.host('laptop')).token });
  const rack = await clientHost(team, 'rack', client, model);
  await rack.offer('gpu', '--code', '--permission-mode', MODES[client]);
  await rack.serve();
  const mail = parent.receive({ signal: AbortSignal.timeout(5 * WAITING.timeoutMs) });

  for (const [name, code] of Object.entries({ coder: { codeFrom }, plain: {} })) {
    const answer = ['postrider/send', { to: 'laptop-cli', body: 'It is Lima.' }];
    const script = model.script([['postrider/read_mail'], answer], { when: NUDGE, who: rack.owner.who });
    await parent.spawns.start({ profile: 'gpu', name, prompt: 'What is the capital of Peru?', ...code });
    const [first] = await script.untilDone(WAITING).catch(async (error) => {
      throw new Error(`${error.message}\n${await rack.screenOf(name)}`);
    });
    assert.match(first, /from laptop-cli[^]*> What is the capital of Peru/);
    const { value: reply } = await mail.next();
    assert.deepEqual([reply.from, reply.body], [name, 'It is Lima.']);
    await until(
      'its owner to see the answer',
      async () => (await rack.screenOf(name)).includes(script.answer),
      WAITING,
    );

    assert.equal((await parent.spawns.stop(name, { graceMs: 0 })).status, 'completed');
    assert.match((await mail.next()).value.body, /was stopped by laptop-cli/);
    assert.deepEqual(
      (await parent.agents()).filter((agent) => agent.session),
      [],
    );
    console.log(
      `ok ${client}: it is spawned ${code.codeFrom ? 'with' : 'without'} code, gets its prompt, replies and is stopped`,
    );
  }
  await rack.relay.stop();
}
await world.close();
model.close();
