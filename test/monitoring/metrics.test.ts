import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/world.js';

const get = (port, path) => fetch(`http://127.0.0.1:${port}${path}`);
const untilShows = (port, ...lines) =>
  until(
    `metrics with ${lines}`,
    async () => {
      const text = await (await get(port, '/metrics')).text();
      return lines.every((line) => text.split('\n').includes(line)) && text;
    },
    { everyMs: 200 },
  );

test('the hub, a gateway and a relay serve health and metrics, and neither those nor the logs hold a body or a secret', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [hub, gateway, relay] = [world.hub.ports.http, await freePort(), await freePort()];
  const [a, token] = [await team.host('hosta', ['alice']), await team.token('robot')];
  const env = { POSTRIDER_LOG: 'debug' };
  await a.spawn(['relay', '--json', '--http-port', String(relay)], { env }).ready();
  const { address } = await world.hub.startGateway({ flags: ['--http-port', String(gateway)] });
  for (const port of [hub, gateway, relay])
    await until('readiness', async () => (await get(port, '/readyz')).ok);

  const robot = world.client({ token, address });
  await robot.send({ to: 'alice', body: 'a private word' });
  await robot.tasks.create({ subject: 'a private word' });
  await a.mailbox('alice').failure(a.mailbox('alice').drop('{"to": "robot", "body": a private word}'));
  const ofTeam = [
    'postrider_messages_total{outcome="delivered"} 1',
    'postrider_delivery_seconds_count 1',
    'postrider_mail_waiting{stage="unread"} 1',
    'postrider_tasks{status="pending"} 1',
    'postrider_ready 1',
  ];
  const shown = [
    await untilShows(hub, ...ofTeam),
    await untilShows(gateway, ...ofTeam, 'postrider_calls_total{method="Send",outcome="ok"} 1'),
    await untilShows(
      relay,
      'postrider_receipts_total{state="delivered"} 1',
      'postrider_mail_waiting{stage="unread"} 1',
      'postrider_problems 0',
    ),
  ];
  expect(shown.join('')).not.toMatch(/private word|alice|robot|hosta|team1/);
  expect((await get(hub, '/metrics')).headers.get('content-type')).toMatch(/^text.plain; version=0\.0\.4/);
  expect((await get(gateway, '/')).status).toBe(404);

  const log = world.children.map(({ stderr }) => stderr).join('');
  for (const line of log.trim().split('\n'))
    expect(JSON.parse(line)).toMatchObject({ level: expect.any(String), msg: expect.any(String) });
  const key = world.hub.addresses.dashboard.split('=')[1];
  for (const secret of ['private word', token, a.membership.secret, a.membership.natsSeed, key])
    expect(log).not.toContain(secret);

  await world.hub.child.stop();
  for (const port of [gateway, relay]) {
    await until('the outage to show', async () => (await get(port, '/readyz')).status === 503);
    expect((await get(port, '/healthz')).status).toBe(200);
    await untilShows(port, 'postrider_ready 0');
  }
});
