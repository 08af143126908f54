import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { HostHome } from '../../dist/config/host-home.js';
import { joinTeam } from '../../dist/host/joining.js';
import { sharedWorld } from '../support/hooks.js';
import { connectAsHost, storeOf } from '../support/outside-nats.js';
import { collect, firstOf, until, untilTask } from '../support/wait.js';

const world = sharedWorld({ limits: { unknownNameGrace: '500ms' } });
const HOUR = 3_600_000;
const revoke = (team, name, more) => world.hub.admin().revoke(team.name, { name, keepNames: false, ...more });
const revoked = { code: 'unauthenticated', message: expect.stringContaining('was revoked from team') };

test('revoking a token ends its streams on every gateway, frees its task and returns its mail', async () => {
  const team = world.team();
  const [lead, token] = [await team.client('lead'), await team.token('ci')];
  const ci = world.client({ token, address: (await world.hub.startGateway()).address });
  await lead.tasks.create({ subject: 'long' });
  const task = await ci.tasks.claim({ ttlMs: HOUR });
  const { id } = await lead.send({ to: 'ci', body: 'unread' });
  const stream = ci.receive();
  await stream.next();
  const open = [stream.next(), ci.tasks.claim({ waitMs: HOUR })].map((call) => call.catch((error) => error));

  const { stdout } = await world.hub.run(['revoke', 'ci', '--team', team.name, '--json']);
  expect(JSON.parse(stdout)).toEqual({ name: 'ci', type: 'token', agents: ['ci'], keptAgents: [] });
  expect(await Promise.all(open)).toMatchObject([revoked, revoked]);
  expect(await untilTask(lead.tasks, task.id, { status: 'pending' })).toMatchObject({ attempts: 0 });
  expect(await firstOf(lead.receive())).toMatchObject({ kind: 'notice', replyTo: id });
  await team.token('ci');
  await expect(ci.tasks.complete(task)).rejects.toMatchObject(revoked);
});

test('revoking a host cuts NATS and gRPC, frees its tasks, and its relay says so', async () => {
  const { team, b, alice } = await world.team().pair();
  const [lead, asB] = [await team.client('lead'), world.client({ token: b.token })];
  const nats = await connectAsHost(world, b, { reconnect: false });
  await lead.tasks.create({ subject: 'long' });
  const task = await asB.tasks.claim({ ttlMs: HOUR });
  const open = asB
    .receive()
    .next()
    .catch((error) => error);

  expect(await revoke(team, 'b')).toMatchObject({ type: 'host', agents: ['b-cli', 'bob'] });
  expect(String(await nats.closed())).toMatch(/revoked/i);
  expect(await open).toMatchObject(revoked);
  await untilTask(lead.tasks, task.id, { status: 'pending' });
  await b.relay.logged(/Host b was revoked from team \w+ at .*new invitation/);
  expect(await alice.failure(alice.drop({ to: 'bob', body: 'too late' }))).toContain('"bob" was removed');
  expect(await b.run(['send', 'lead', 'x'])).toMatchObject({
    code: 5,
    stderr: expect.stringContaining('revoked'),
  });
  expect(await revoke(team, 'b')).toMatchObject({ type: 'host', agents: [] });
});

test("tasks that a revoked host's agents hold or were assigned in a tool's own files are freed, and no others", async () => {
  const team = world.team();
  await Promise.all([team.host('a', ['alice']), team.host('b', ['bob'])]);
  const [{ tasks }, { nats, manager }] = [await team.client('lead'), await storeOf(world, team)];
  const kept = (owner, keeper) => ({
    status: 'in_progress',
    owner,
    attempts: 1,
    lease: { secret: owner, ttlMs: HOUR, keeper },
  });
  for (const fields of [kept('alice', 'a'), { owner: 'alice' }, kept('bob', 'b'), { owner: 'bob' }]) {
    const subject = `$KV.board.task.${(await tasks.create({ subject: 'from a file' })).id}`;
    const entry = (await manager.streams.getMessage('KV_board', { last_by_subj: subject })).json();
    await nats.jetstream().publish(subject, JSON.stringify({ ...entry, ...fields }));
  }
  await revoke(team, 'b');
  await untilTask(tasks, 4, { owner: undefined });
  expect((await collect(tasks.list())).map(({ status, owner }) => [status, owner])).toEqual([
    ['in_progress', 'alice'],
    ['pending', 'alice'],
    ['pending', undefined],
    ['pending', undefined],
  ]);
});

test('what a host had sent still arrives, and kept names wait with their mail for the same host to return', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [alice, bob, lead] = [a.mailbox('alice'), b.mailbox('bob'), await team.client('lead')];
  await b.startRelay();
  await bob.has('sent', bob.drop({ to: 'alice', body: 'before' }));
  await b.relay.stop();
  await lead.send({ to: 'bob', body: 'waiting' });
  expect(await revoke(team, 'b', { keepNames: true })).toMatchObject({ keptAgents: ['bob'] });

  await b.startRelay();
  await b.relay.logged(/Host b was revoked/);
  await a.startRelay();
  expect(await alice.bodies(1)).toEqual(['before']);
  const admin = world.hub.admin();
  await joinTeam(new HostHome(b.home), await admin.invite(team.name, 'b'), admin);
  await b.mount(['bob']);
  expect(await bob.bodies(1)).toEqual(['waiting']);
  bob.drop({ to: 'alice', body: 'after' });
  expect(await alice.bodies(2)).toEqual(['before', 'after']);
});

test("a revoked host's invitations, used or not, let nobody in", async () => {
  const [team, admin] = [world.team(), world.hub.admin()];
  const invitations = [await admin.invite(team.name, 'a'), await admin.invite(team.name, 'a')];
  await joinTeam(new HostHome(world.home('first').home), invitations[0], admin);
  invitations.push(await admin.invite(team.name, 'never'));
  await revoke(team, 'a');
  await revoke(team, 'never');
  for (const invitation of invitations) {
    const home = new HostHome(world.home('second').home);
    await expect(joinTeam(home, invitation, admin)).rejects.toMatchObject({ code: 'unauthenticated' });
  }
});

test('a name that is unknown, ambiguous, the hub or an agent in a folder is refused with the way out', async () => {
  const team = world.team();
  const host = await team.host('both', ['alice']);
  await team.token('both');
  await expect(revoke(team, 'nobody')).rejects.toThrow('no host or token "nobody"');
  await expect(revoke(team, 'both')).rejects.toThrow('add --host or --token');
  await expect(revoke(team, 'hub')).rejects.toThrow("hub's own home");
  await expect(revoke(team, 'alice')).rejects.toThrow('revoke that host');
  await expect(revoke({ name: 'nowhere' }, 'a')).rejects.toThrow('no team "nowhere"');
  await revoke(team, 'both', { type: 'token' });
  expect(await world.client({ token: host.token }).queues.list()).toHaveLength(1);
});

test("revocations outlast each other, a crash, and the server's accounts being wiped or set back", async () => {
  const team = world.team();
  const [a, b, c] = [await team.host('a'), await team.host('b'), await team.host('c')];
  const [accounts, earlier] = [join(world.hub.home, 'hub/accounts'), join(world.folder, 'accounts')];
  cpSync(accounts, earlier, { recursive: true });
  await Promise.all([revoke(team, 'a'), revoke(team, 'b')]);
  const getsIn = (host) =>
    connectAsHost(world, host, { reconnect: false }).then(
      () => true,
      () => false,
    );
  const wipe = () => rmSync(accounts, { recursive: true });
  for (const damage of [() => undefined, wipe, () => cpSync(earlier, accounts, { recursive: true })]) {
    await world.hub.crash();
    damage();
    await world.hub.start();
    await until('the other host to get in', () => getsIn(c));
    // The gateway answers only once the hub has pushed the account.
    await world.client({ token: c.token }).queues.add('more');
    expect([await getsIn(a), await getsIn(b)]).toEqual([false, false]);
    await expect(world.client({ token: a.token }).queues.list()).rejects.toMatchObject(revoked);
  }
}, 90_000);
