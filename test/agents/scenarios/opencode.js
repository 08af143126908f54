import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Scenario } from '../team.js';

/** Plugins share one API object. While the file `flag` exists, this one makes it refuse prompts. */
const breakingPlugin = (flag) => `import { existsSync } from 'node:fs';
export const Breaking = async ({ client: { session } }) => {
  const prompt = session.promptAsync.bind(session);
  session.promptAsync = async (request) => (existsSync(${JSON.stringify(flag)}) ? { error: 'no such route' } : prompt(request));
  return {};
};
`;

async function fallsBack(scenario, flag) {
  const { agent, boss } = scenario;
  const failure = async () => (await boss.teamStatus()).problems.find(({ code }) => code === 'wake_failing');
  async function isWokenBy(body) {
    const script = scenario.onNudge();
    await scenario.send(body);
    await scenario.untilRead(script, body);
  }
  writeFileSync(flag, '');
  await isWokenBy('This cannot come by the plugin');
  await agent.until('the problem', failure);
  assert.match(await scenario.postrider(['status']), /no such route/);
  assert.match(await scenario.postrider(['doctor']), /no such route/);
  scenario.ok("when its plugin's way breaks, it is woken through tmux, and status and doctor say so");

  rmSync(flag);
  await isWokenBy('This comes by the plugin again');
  await agent.until('the problem to end', async () => !(await failure()));
  scenario.ok('the problem ends when that way works again');
}

await Scenario.of('opencode', async (scenario) => {
  const { agent, model } = scenario;
  const [plugins, flag] = [join(agent.home, '.config/opencode/plugins'), join(agent.home, 'broken')];
  mkdirSync(plugins, { recursive: true });
  writeFileSync(join(plugins, 'breaking.js'), breakingPlugin(flag));
  await scenario.playBasics();
  await scenario.keepsDraft();
  await fallsBack(scenario, flag);

  agent.press('Tab');
  await agent.untilScreen(/┃ +Plan · /);
  const planning = model.script();
  agent.terminal.type(planning.token);
  await agent.untilScreen(planning.token);
  agent.press('Enter');
  await agent.untilScreen(planning.answer);
  const script = scenario.onNudge();
  await scenario.send('This came while you planned');
  await agent.untilScreen(script.answer);
  assert.match(script.results[0], /while you planned/);
  await agent.untilScreen(new RegExp(`${script.answer}\\s+▣ +Plan · `));
  scenario.ok('a session in Plan stays in Plan');
});
