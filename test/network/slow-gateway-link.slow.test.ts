// Each transfer here takes several times as long as the client's time-out and its keepalive periods.
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { startProxy } from '../support/proxy.js';
import { collect, firstOf, numbered, until } from '../support/wait.js';

const world = sharedWorld({ limits: { attachmentBytes: 1_000_000 } });
const RATE = 16_000;
const textOf = (bytes) => randomBytes(bytes / 2).toString('hex');
const LARGE = textOf(80_000);
const IMPATIENT = { timeoutMs: 1500, keepaliveMs: 750 };

async function slowLink(bytesPerSecond = RATE) {
  const team = world.team();
  const proxy = await startProxy(world, world.hub.addresses.grpc, {
    bytesPerSecond,
    bytesUpPerSecond: bytesPerSecond,
  });
  const [near, token] = [await team.client('near'), await team.token('far')];
  const home = world.home(`${team.name}-far`);
  home.configure({ client: { timeout: '1500ms' } });
  const env = { POSTRIDER_TOKEN: token, POSTRIDER_ADDRESS: proxy.address };
  const far = world.client({ token, address: proxy.address, ...IMPATIENT });
  return { proxy, near, far, run: (args, input) => home.run(args, { env, input }) };
}

/** More would mean that something was sent again. */
const expectCarriedOnce = (bytes, size = LARGE.length) => expect(bytes).toBeLessThan(1.5 * size);

describe('over a link of 16 KB/s', () => {
  test('a large question goes up and a large answer comes down, each once', async () => {
    const { proxy, near, far } = await slowLink();
    const asking = far.ask({ to: 'near', body: LARGE });
    const question = await firstOf(near.receive());
    await near.respond(question.id, { body: question.body });
    expect((await asking).body === LARGE).toBe(true);
    expectCarriedOnce(proxy.bytesUp);
    expectCarriedOnce(proxy.bytesDown);
  });

  test('the command line sends a large message while it receives a backlog', async () => {
    const { proxy, near, run } = await slowLink();
    const bodies = numbered(2).map(() => textOf(40_000));
    for (const body of bodies) await near.send({ to: 'far', body });
    const [sent, received] = await Promise.all([run(['send', 'near'], LARGE), run(['recv', '--json'])]);
    expect([sent, received]).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(
      received.stdout
        .trim()
        .split('\n')
        .map((line) => bodies.indexOf(JSON.parse(line).body)),
    ).toEqual([0, 1]);
    expect((await collect(near.receive({ follow: false }))).map(({ body }) => body === LARGE)).toEqual([
      true,
    ]);
    expectCarriedOnce(proxy.bytesUp);
    expectCarriedOnce(proxy.bytesDown);
  });

  test('an attachment goes up while another comes down', async () => {
    const { proxy, near, far } = await slowLink();
    const [path, copy] = ['file', 'copy'].map((name) => join(scratchFolder(), name));
    writeFileSync(path, LARGE);
    await near.send({ to: 'far', body: 'down', attachments: [path] });
    const { attachments } = await firstOf(far.receive());
    await Promise.all([
      far.download(attachments[0], copy),
      far.send({ to: 'near', body: 'up', attachments: [path] }),
    ]);
    expect(readFileSync(copy, 'utf8') === LARGE).toBe(true);
    expect((await firstOf(near.receive())).attachments[0].sha256).toBe(attachments[0].sha256);
    expectCarriedOnce(proxy.bytesUp);
    expectCarriedOnce(proxy.bytesDown);
  });

  test('a runner keeps its lease while a large task comes down and a large result goes up', async () => {
    const { proxy, near, run } = await slowLink();
    await near.tasks.create({ subject: 'Echo', description: LARGE, maxAttempts: 1 });
    expect(await run(['work', '--once', '--ttl', '3s', '--', 'cat'])).toMatchObject({ code: 0 });
    const task = await near.tasks.get(1);
    expect(task).toMatchObject({ status: 'completed', attempts: 1, errors: [] });
    expect(task.result.includes(LARGE.slice(-60_000))).toBe(true);
    // The output as the log, and its end as the result.
    expectCarriedOnce(proxy.bytesUp, LARGE.length + task.result.length);
    expectCarriedOnce(proxy.bytesDown);
  });
});

test('a send that is cut after its time-out has passed is repeated, and arrives once', async () => {
  const { proxy, near, far } = await slowLink();
  const sending = far.send({ to: 'near', body: LARGE });
  await until('half of it', () => proxy.bytesUp > LARGE.length / 2);
  proxy.cut();
  await sending;
  expect(await collect(near.receive({ follow: false }))).toHaveLength(1);
});

test('a hub that falls silent in the middle of a transfer is reported', async () => {
  const { proxy, near, far } = await slowLink();
  await near.tasks.create({ subject: 'Read', description: LARGE });
  const calls = [far.send({ to: 'near', body: LARGE }), far.tasks.get(1)].map((call) =>
    call.catch((error) => error),
  );
  await until('both to be under way', () => Math.min(proxy.bytesUp, proxy.bytesDown) > 10_000);
  proxy.hold();
  proxy.stall();
  expect(await Promise.all(calls)).toMatchObject([{ code: 'unreachable' }, { code: 'unreachable' }]);
});

test('what is over a limit is refused by its name, and none of it is uploaded', async () => {
  const { proxy, far, run } = await slowLink(Infinity);
  const [fits, path] = ['fits', 'large'].map((name) => join(scratchFolder(), name));
  writeFileSync(fits, LARGE);
  writeFileSync(path, Buffer.alloc(1_000_001));
  const body = 'x'.repeat(40 * 2 ** 20);
  const over = (subject) => ({
    code: 'invalid',
    reason: 'too_large',
    subject,
    message: expect.stringContaining(subject),
  });
  const overTask = { code: 'invalid', message: expect.stringContaining('512 KiB') };
  const refusals = [
    [() => far.send({ to: 'near', body: '', attachments: [fits, path] }), over('limits.attachmentBytes')],
    [() => far.tasks.create({ subject: 'a', attachments: [path] }), over('limits.attachmentBytes')],
    [() => far.send({ to: 'near', body, attachments: [fits] }), over('limits.messageBytes')],
    [() => far.ask({ to: 'near', body: '', data: body.slice(0, 9 * 2 ** 20) }), over('limits.messageBytes')],
    [() => far.respond('ask1', { body }), over('limits.messageBytes')],
    [() => far.tasks.create({ subject: 'a', description: body }), overTask],
    [() => far.tasks.complete({ id: 1, lease: 'x' }, { result: body }), overTask],
  ];
  for (const [call, refusal] of refusals) await expect(call()).rejects.toMatchObject(refusal);
  expect(await run(['send', 'near'], body)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('limits.messageBytes'),
  });
  expect(proxy.bytesUp).toBeLessThan(10_000);
});
