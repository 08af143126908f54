import { status } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { decodeCredential, encodeCredential } from '../../dist/identity/credentials.js';
import { taskTokenFrom } from '../../dist/identity/task-tokens.js';
import { sharedWorld } from '../support/hooks.js';
import { rawClient } from '../support/raw-grpc.js';
import { numbered, until } from '../support/wait.js';
import { freePort } from '../support/world.js';

const monitorPort = await freePort();
const world = sharedWorld({ hub: { monitorPort }, limits: { openCalls: 20 } });
const altered = (token, change) =>
  encodeCredential('token', { ...decodeCredential('token', token), ...change });
const refusalOf = (client) => client.call('GetTask', { taskId: 1 }).catch((error) => error);
const storeMessages = async () =>
  (await (await fetch(`http://127.0.0.1:${monitorPort}/varz`)).json()).in_msgs;

async function teamWithLease() {
  const team = world.team();
  const token = await team.token('ci');
  const { tasks } = world.client({ token });
  await tasks.create({ subject: 'Build' });
  return { team, token, tasks, task: await tasks.claim() };
}

test.each(['guess', 'task.1.x', 'task.2.x', 'task.0.x', 'task.999999999999999.x'])(
  'the secret %s gets one answer for a real team and an unknown one',
  async (secret) => {
    const { team, token } = await teamWithLease();
    const answers = [];
    for (const name of [team.name, 'nowhere']) {
      const client = rawClient(world, 'TaskService', altered(token, { secret, team: name }));
      const { code, details, metadata } = await refusalOf(client);
      answers.push([code, details, metadata.get('postrider-reason')]);
    }
    expect(answers[0][0]).toBe(status.UNAUTHENTICATED);
    expect(answers[0]).toEqual(answers[1]);
  },
);

test.each(['guess', 'task.1.x', 'task.2.x'])(
  'a crowd with the secret %s shares its lookups, and new tokens work meanwhile at their first try',
  async (secret) => {
    const { team, token, task } = await teamWithLease();
    const stranger = rawClient(world, 'TaskService', altered(token, { secret }));
    const before = await storeMessages();
    const crowd = Promise.all(numbered(1000).map(() => refusalOf(stranger)));
    for (const good of [taskTokenFrom(token, task), await team.token('new')])
      expect(await refusalOf(rawClient(world, 'TaskService', good))).toMatchObject({ task: { id: 1 } });
    expect(new Set((await crowd).map(({ code }) => code))).toEqual(new Set([status.UNAUTHENTICATED]));
    expect((await storeMessages()) - before).toBeLessThan(500);
  },
);

test("a token's open calls are capped, in a pipeline too, while it can still finish its task and other tokens go on", async () => {
  const { team, token, tasks, task } = await teamWithLease();
  const waiting = new AbortController();
  const claims = Promise.allSettled(
    numbered(25).map(() => tasks.claim({ waitMs: 60_000, signal: waiting.signal })),
  );
  const raw = rawClient(world, 'TaskService', token);
  const refusal = await until('the cap', async () => {
    const answer = await refusalOf(raw);
    return answer instanceof Error && answer;
  });
  expect(refusal).toMatchObject({
    code: status.RESOURCE_EXHAUSTED,
    details: expect.stringContaining('limits.openCalls'),
  });
  const impatient = world.client({ token, timeoutMs: 1000 });
  await until('a refusal in a pipeline', () =>
    impatient.tasks.get(1).then(
      () => false,
      ({ reason, subject }) => reason === 'too_many_calls' && subject === 'limits.openCalls',
    ),
  );
  expect(await (await team.client('other')).tasks.get(1)).toMatchObject({ id: 1 });
  expect(await world.client({ token }).tasks.complete(task)).toMatchObject({ status: 'completed' });
  waiting.abort();
  await claims;
  expect(await tasks.get(1)).toMatchObject({ id: 1 });
});

test('the advice after a refusal fits its cause', async () => {
  const team = world.team();
  const run = (args, POSTRIDER_TOKEN, input) =>
    world.home('a').run(args, { env: { POSTRIDER_TOKEN }, input });
  const [token, limited] = [await team.token('ci'), await team.token('ci', { only: ['claim'] })];
  expect((await run(['send', 'ci', 'hi'], limited)).stderr).toMatch(/\nUse a token that may do this/);
  expect((await run(['send', 'ci', 'hi', '--from', 'bob'], token)).stderr).toMatch(/\nGive --from an agent/);
  expect((await run(['invite', 'b', '--team', team.name], token)).stderr).toMatch(
    /^postrider: No hub has run.*\n$/,
  );
  expect(await run(['task', 'add', '--jsonl', '-'], token, '\n')).toMatchObject({
    code: 0,
    stdout: '',
    stderr: 'The input has no tasks, so nothing was added.\n',
  });
});
