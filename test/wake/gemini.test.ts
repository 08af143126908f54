import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { planSetup, planUndo } from '../../dist/agents/gemini/extension.js';
import { GeminiSession } from '../../dist/agents/gemini/session.js';
import { sendHookEvent } from '../../dist/agents/kit/hook-channel.js';
import { createLog } from '../../dist/config/log.js';
import { scratchFolder } from '../support/hooks.js';

let home;
beforeEach(() => {
  home = scratchFolder();
  vi.stubEnv('GEMINI_CLI_HOME', home).stubEnv('TMUX', '');
  return () => vi.unstubAllEnvs();
});

const projectIn = (folder, hasSiblings) => ({
  client: 'gemini',
  postrider: ['/node'],
  home,
  folder,
  hasSiblings,
});

/** Returns how many files changed. */
function apply({ edits }) {
  const changes = edits.filter(({ before, after }) => before !== after);
  for (const { path, after } of changes) {
    mkdirSync(dirname(path), { recursive: true });
    if (after === undefined) rmSync(path);
    else writeFileSync(path, after);
  }
  return changes.length;
}

test('the extension is on only in the projects that are set up, and goes with the last of them', () => {
  const path = join(home, '.gemini/extensions/extension-enablement.json');
  const others = '{\n  "other": { "overrides": ["!/srv/*"] }\n}\n';
  apply({ edits: [{ path, after: others }] });
  const rules = () => JSON.parse(readFileSync(path, 'utf8')).postrider.overrides;

  expect([apply(planSetup(projectIn('/a'))), apply(planSetup(projectIn('/a')))]).toEqual([4, 0]);
  expect([apply(planSetup(projectIn('/b', true))), rules()]).toEqual([1, ['!/*', '/a/*', '/b/*']]);
  expect([apply(planUndo(projectIn('/a', true))), rules()]).toEqual([1, ['!/*', '/b/*']]);
  expect([apply(planUndo(projectIn('/b'))), readFileSync(path, 'utf8')]).toEqual([4, others]);
});

test("the user's own policy and extension are neither replaced nor removed", () => {
  const policy = join(home, '.gemini/policies/postrider.toml');
  const rule = '[[rule]]\nmcpName = "postrider"\ndecision = "ask_user"\n';
  apply({ edits: [{ path: policy, after: rule }] });
  const plan = planSetup(projectIn('/a'));
  expect(plan.notes.join()).toContain(policy);
  expect([apply(plan), apply(planUndo(projectIn('/a'))), readFileSync(policy, 'utf8')]).toEqual([3, 3, rule]);

  const manifest = join(home, '.gemini/extensions/postrider/gemini-extension.json');
  apply({ edits: [{ path: manifest, after: '{ "name": "postrider" }' }] });
  expect(() => planSetup(projectIn('/a'))).toThrow('did not write');
  expect(apply(planUndo(projectIn('/a')))).toBe(0);
});

test('hooks give the state of a session', async () => {
  const session = new GeminiSession({ home, project: projectIn('/a'), log: createLog('silent') });
  onTestFinished(() => session.stop());
  const states = [];
  await session.on('change', () => states.push(session.state)).start();
  for (const name of ['SessionStart', 'BeforeAgent', 'Unknown', 'Notification', 'AfterAgent'])
    await sendHookEvent({ home, client: 'gemini', session: process.ppid }, { hook_event_name: name });
  expect([states, session.ownsPane]).toEqual([['idle', 'working', 'waiting', 'idle'], false]);
});
