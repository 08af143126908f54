import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Agent } from '../agent.js';
import { Scenario } from '../team.js';

await Scenario.of('codex', async (scenario) => {
  const { agent, model, host } = scenario;
  await scenario.playBasics();
  await scenario.keepsDraft();

  // The daemon keeps the earlier thread, and its server, for a minute.
  const servers = () => readdirSync(join(host.home, 'codex-windows')).filter((name) => /^\d+$/.test(name));
  const before = servers();
  await agent.prompt('/clear');
  await agent.until('a new server', () => servers().some((pid) => !before.includes(pid)));
  const [team] = await agent.run([['postrider/team']]);
  assert.doesNotMatch(team, /codex-2/);
  let script = scenario.onNudge();
  await scenario.send('This came after /clear');
  await scenario.untilRead(script, 'after /clear');
  await scenario.assertSessions(['codex']);
  scenario.ok('after /clear the new thread has the name');

  const second = await new Agent('codex', { model, home: agent.home }).start();
  await scenario.untilState('idle', 'codex-2');
  script = scenario.onNudge();
  await scenario.send('This is for the second window', 'codex-2');
  await scenario.untilRead(script, 'second window', second);
  await second.kill();
  await scenario.untilState('offline', 'codex-2');
  script = scenario.onNudge();
  await scenario.send('This is for the first window');
  await scenario.untilRead(script, 'first window');
  scenario.ok('a second window has a name of its own, and its end leaves the first alone');

  await agent.exit();
  await scenario.untilState('offline');
  script = scenario.onNudge();
  await scenario.send('This came before the resume');
  agent.launch({ args: ['resume', '--last'] });
  await scenario.untilRead(script, 'before the resume');
  scenario.ok('a thread that is resumed at once gets its mail');

  await agent.exit();
  await scenario.untilState('offline');
  await agent.start({ args: ['-c', 'model="mock"'] });
  script = scenario.onNudge();
  await scenario.send('This came with no daemon');
  await scenario.untilRead(script, 'with no daemon');
  scenario.ok('with no daemon it is woken through tmux');
});
