import { cpSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { HostHome } from '../../dist/config/host-home.js';
import { ownWorld, sharedWorld } from '../support/hooks.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';

const world = sharedWorld();
const REFUSED = /The home of host b was copied/;

/** Host b with bob, whose relay has delivered one message, and a client to send it more. */
async function begin(inWorld = world) {
  const team = inWorld.team();
  const [b, lead] = [await team.host('b', ['bob']), await team.client('lead')];
  const send = (body) => lead.send({ to: 'bob', body });
  const problems = async () => (await lead.teamStatus()).problems.map(({ code }) => code);
  await Promise.all([b.startRelay(), send('first')]);
  await b.mailbox('bob').receives(1);
  return { team, b, bob: b.mailbox('bob'), lead, send, problems };
}

/** As a cloned machine has it: the same home, and folders of its own. */
async function clone(host) {
  const copy = world.home(`${host.membership.team}-copy`);
  host.relay.process.kill('SIGSTOP');
  for (const folder of ['home', 'root']) cpSync(host[folder], copy[folder], { recursive: true });
  host.relay.process.kill('SIGCONT');
  await new HostHome(copy.home).updateMounts((all) => all.map((mount) => ({ ...mount, root: copy.root })));
  return copy;
}

test('a copy of a running home is refused, also once the original is away, and status and doctor name it', async () => {
  const { team, b, bob, send, problems } = await begin();
  const copy = await clone(b);
  await copy.startRelay();
  await copy.relay.logged(REFUSED);
  await send('second');
  await bob.receives(2);
  await until('status to name it', async () => (await problems()).includes('host_copied'));
  expect(await copy.run(['doctor'])).toMatchObject({ code: 1, stdout: expect.stringMatching(REFUSED) });

  await Promise.all([b.relay.stop('SIGKILL'), copy.relay.stop('SIGKILL')]);
  await send('third');
  await copy.startRelay();
  await copy.relay.logged(REFUSED);
  await until('status to name it still', async () => (await problems()).includes('host_copied'));
  await b.startRelay();
  expect(await bob.bodies(3)).toEqual(['first', 'second', 'third']);
  expect(await copy.mailbox('bob').bodies(1)).toEqual(['first']);

  // It can leave without freeing the original's names, and become a host of its own.
  await copy.relay.stop();
  expect(await problems()).not.toContain('host_copied');
  await expect(copy.mount(['bob'])).rejects.toThrow(REFUSED);
  expect(await copy.run(['unmount', copy.root])).toMatchObject({ code: 0 });
  expect(await copy.run(['join', await world.hub.admin().invite(team.name, 'c')])).toMatchObject({ code: 0 });
  const [cy] = await copy.mount(['cy']);
  await copy.startRelay();
  cy.drop({ to: 'bob', body: 'fourth' });
  expect((await bob.bodies(4))[3]).toBe('fourth');
});

test('copies that run at different times are told apart, and a takeover changes their places', async () => {
  const { b, bob, send } = await begin();
  await b.relay.stop();
  const copy = await clone(b);
  await Promise.all([b.startRelay(), send('second')]);
  await bob.receives(2);
  await b.relay.stop();
  await Promise.all([copy.startRelay(), send('third')]);
  await copy.relay.logged(REFUSED);
  await copy.relay.stop();
  expect(copy.mailbox('bob').inbox()).toHaveLength(1);

  copy.spawn(['relay', '--takeover']);
  expect((await copy.mailbox('bob').bodies(2)).at(-1)).toBe('third');
  await b.startRelay();
  await b.relay.logged(REFUSED);
  expect(bob.inbox()).toHaveLength(2);
});

test('of two copies that start together, exactly one is refused', async () => {
  const { b, send } = await begin();
  await b.relay.stop();
  const homes = [b, await clone(b)];
  await Promise.all([send('second'), ...homes.map((home) => home.startRelay())]);
  const refused = await until('a refusal', () => homes.find(({ relay }) => REFUSED.test(relay.stderr)));
  await send('third');
  const kept = homes.find((home) => home !== refused);
  expect(await kept.mailbox('bob').bodies(3)).toEqual(['first', 'second', 'third']);
  expect(await refused.mailbox('bob').bodies(1)).toEqual(['first']);
});

test('a relay that was silent while its copy started is refused before it delivers more', async () => {
  const { b, bob, send } = await begin();
  const copy = await clone(b);
  b.relay.process.kill('SIGSTOP');
  await copy.startRelay();
  await send('second');
  await copy.mailbox('bob').receives(2);
  b.relay.process.kill('SIGCONT');
  await b.relay.logged(REFUSED);
  expect(bob.inbox()).toHaveLength(1);
});

test('no home is refused that was killed, has a half-dead connection, has moved or has a restored hub', async () => {
  const own = await ownWorld();
  const { hub } = own;
  const { b, bob, send } = await begin(own);
  const sent = ['first'];
  async function stillWorks(body): Promise<void> {
    await send(body);
    expect(await bob.bodies(sent.push(body))).toEqual(sent);
  }
  const [store, backup] = [join(hub.home, 'hub/jetstream'), join(own.folder, 'backup')];
  await hub.child.stop();
  cpSync(store, backup, { recursive: true });
  await hub.start();

  const proxy = await startProxy(own, b.membership.natsAddress);
  await b.reachNatsAt(proxy.address);
  await b.relay.stop('SIGKILL');
  await b.startRelay();
  await stillWorks('after a kill');
  proxy.stall();
  await b.relay.stop('SIGKILL');
  await b.startRelay();
  await stillWorks('beside its half-dead connection');

  await b.relay.stop();
  renameSync(b.home, (b.home = b.env.POSTRIDER_HOME = join(own.folder, 'moved')));
  await b.startRelay();
  await stillWorks('after a move');

  await hub.child.stop();
  rmSync(store, { recursive: true });
  renameSync(backup, store);
  await hub.start();
  await stillWorks('after a restore');
}, 120_000);

test('a copy on the same machine takes nothing from the folders that it shares', async () => {
  const { b, bob, lead, send } = await begin();
  await b.relay.stop();
  const copy = world.home(`${b.membership.team}-copy`);
  cpSync(b.home, copy.home, { recursive: true });
  await Promise.all([b.startRelay(), send('second')]);
  await bob.receives(2);
  await b.relay.stop();
  const name = bob.drop({ to: 'lead', body: 'waits' });
  await copy.startRelay();
  await copy.relay.logged(REFUSED);
  expect(bob.list('outbox')).toContain(name);
  await b.startRelay();
  expect((await lead.receive().next()).value.body).toBe('waits');
});

test('a folder is not mounted by a second home, nor inside or around another mount', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b')];
  await expect(b.mount(['bob'], { folder: a.root })).rejects.toThrow(`another home, ${a.home}`);
  for (const host of [a, b]) {
    await expect(host.mount(['x'], { folder: join(a.root, 'alice/inbox') })).rejects.toThrow('lies inside');
    await expect(host.mount(['x'], { folder: join(a.root, '..') })).rejects.toThrow('holds');
  }
  await a.run(['unmount', a.root]);
  await b.mount(['bob'], { folder: a.root });
});

test('of two homes that have one folder, the second relay waits, and status names it', async () => {
  const [a, b] = [await world.team().host('a', ['alice']), await world.team().host('b')];
  b.configure({ relay: { rescan: '200ms' } });
  await b.mount(['alice'], { folder: a.root });
  await a.startRelay();
  await b.startRelay();
  const client = world.client({ token: b.token });
  const shared = async () => (await client.teamStatus()).problems.find(({ code }) => code === 'mount_shared');
  expect(await until('status to name it', shared)).toMatchObject({ text: expect.stringContaining(a.home) });
  await a.relay.stop();
  await b.untilTeamIsHealthy();

  // As an earlier release allowed.
  const root = join(a.root, 'alice/inbox/new/deep');
  mkdirSync(root);
  await new HostHome(b.home).updateMounts(([mount]) => [mount, { ...mount, root, agents: [] }]);
  expect(await until('status to name it', shared)).toMatchObject({ subject: root });
});

test('a home whose agents were taken over gives way in their folder, though its relay starts first', async () => {
  const team = world.team();
  const [a, b, lead] = [await team.host('a', ['alice']), await team.host('b'), await team.client('lead')];
  b.configure({ relay: { rescan: '200ms' } });
  await b.mount(['alice'], { folder: a.root, takeover: true });
  await a.startRelay();
  await b.startRelay();
  await lead.send({ to: 'alice', body: 'hello' });
  expect(await a.mailbox('alice').bodies(1)).toEqual(['hello']);
});

test('a newcomer whose name is taken is a problem for as long as it is there', async () => {
  const { team, b, problems } = await begin();
  await team.token('taken');
  mkdirSync(join(b.root, 'taken/outbox'), { recursive: true });
  await until('status to name it', async () => (await problems()).includes('agent_refused'));
  rmSync(join(b.root, 'taken'), { recursive: true });
  await until('it to end', async () => !(await problems()).includes('agent_refused'));
});
