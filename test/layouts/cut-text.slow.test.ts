import { isUtf8 } from 'node:buffer';
import { expect, test } from 'vitest';
import { mailService } from '../../dist/rpc/services.js';
import { BotBus } from '../support/bot-bus.js';
import { sharedWorld } from '../support/hooks.js';
import {
  busBot,
  claudeLead,
  crewWorkers,
  gatewayToken,
  plainAgent,
  swarmRole,
} from '../support/team-members.js';
import { until } from '../support/wait.js';

const world = sharedWorld();
const HALF = '😀'.slice(0, 1);

test('a text that is cut inside an emoji reaches each layout, a token and a task well-formed', async () => {
  const team = world.team();
  const [worker] = await crewWorkers(team, { real: '02_execute' });
  const [plain, token, ...tools] = await Promise.all([
    plainAgent(team, 'alice'),
    gatewayToken(team, 'ci'),
    claudeLead(team),
    swarmRole(team, 'coder'),
    busBot(team, 'tutor'),
  ]);
  for (const reader of [plain, token, worker, ...tools]) {
    await plain.send(reader.name, { body: `cut ${HALF}`, data: { [HALF]: HALF }, note: HALF });
    const got = await reader.gets('cut ');
    expect(got.text, reader.name).toContain('cut \uFFFD');
    expect(JSON.stringify(got), reader.name).not.toMatch(/\\ud83d/);
  }

  // These arrive as their tool wrote them.
  const [, , bot] = tools;
  const other = await team.host('other');
  await other.mount(['helper'], { layout: 'bot-bus' });
  await other.startRelay();
  await bot.send('helper', { body: `native ${HALF}` });
  expect(await new BotBus(other.root).holds('helper', 1)).toMatchObject([{ content: 'native \uFFFD' }]);

  await plain.send('tasks', { body: `task ${HALF}`, data: HALF });
  const { tasks } = await team.client('runner');
  expect(await until('the task', () => tasks.claim())).toMatchObject({
    description: 'task \uFFFD',
    data: '\uFFFD',
  });
});

test('gRPC carries only UTF-8, in both directions', () => {
  const { requestSerialize } = mailService.Send;
  expect(isUtf8(requestSerialize({ body: `cut ${HALF}` }))).toBe(true);
  const { responseSerialize } = mailService.GetMessageStatus;
  expect(isUtf8(responseSerialize({ deliveries: [{ reason: `cut ${HALF}` }] }))).toBe(true);
});
