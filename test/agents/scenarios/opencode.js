import assert from 'node:assert/strict';
import { Scenario } from '../team.js';

await Scenario.of('opencode', async (scenario) => {
  const { agent, model } = scenario;
  await scenario.playBasics();
  await scenario.keepsDraft();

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
