// Gemini CLI after `postrider setup gemini`: hooks give its state, and its pane wakes it.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Scenario } from '../team.js';

await Scenario.of('gemini', async (scenario) => {
  const { agent, model } = scenario;
  await scenario.playBasics();

  /** No hook runs after Esc. */
  async function isWokenAfterEscape(body) {
    await scenario.untilState('working');
    const script = scenario.onNudge();
    await scenario.send(body);
    await scenario.assertQuiet();
    agent.press('Escape');
    // An interrupted prompt may come back as a draft.
    await scenario.untilState('idle');
    if (agent.driver.draft(agent.screen()).includes('RUN_')) agent.press('C-u');
    await scenario.untilRead(script, body);
  }

  await agent.keepBusy();
  await isWokenAfterEscape('This came before the interrupt');
  scenario.ok('it is woken after an interrupted turn');

  await agent.prompt(model.script([['run_shell_command', { command: 'touch made' }]]).token);
  await agent.untilScreen('Allow once');
  await isWokenAfterEscape('This came during the dialog');
  assert.ok(!existsSync(join(agent.project, 'made')));
  scenario.ok('it is left alone at a dialog, and woken once that is dismissed');

  await agent.exit();
  await scenario.postrider(['setup', 'gemini', '--undo']);
  for (const path of ['extensions/postrider', 'policies/postrider.toml'])
    assert.ok(!existsSync(join(agent.home, '.gemini', path)), path);
  scenario.ok('undo takes the extension out');
});
