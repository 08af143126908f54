import { expect, test } from 'vitest';
import { HubHome } from '../../dist/hub/node/hub-home.js';
import { taskTokenFrom } from '../../dist/identity/task-tokens.js';
import { sharedWorld } from '../support/hooks.js';
import { startProxy } from '../support/proxy.js';
import { collect, firstOf, until, untilAgent } from '../support/wait.js';

const world = sharedWorld({ sessions: { max: 5 } });
const SHOP = { name: 'codex', client: 'codex', project: '/src/shop' };
const BLOG = { ...SHOP, project: '/src/blog' };
const WAKE_FAILED = { code: 'wake_failed', text: 'Cannot wake it', fix: 'Use tmux' };
const bodiesFor = async (client) =>
  (await collect(client.receive({ follow: false }))).map(({ body }) => body);
const namesIn = async (client) =>
  (await client.agents()).map(({ name }) => name).filter((name) => !name.endsWith('-cli'));

async function hostAndLead() {
  const team = world.team();
  const host = await team.host('a');
  return { team, host, a: world.client({ token: host.token }), lead: await team.client('lead') };
}

test('a session on a host registers its agent, acts only as it, and finds its mail at its next start', async () => {
  const { a, lead } = await hostAndLead();
  const first = await a.openSession(SHOP);
  expect(first).toMatchObject({ agent: 'codex', wanted: 'codex', isConnected: true });
  await first.client.send({ to: 'lead', body: 'here' });
  expect(await firstOf(lead.receive())).toMatchObject({ from: 'codex', body: 'here' });
  await lead.tasks.create({ subject: 'build' });
  expect(await first.client.tasks.claim()).toMatchObject({ owner: 'codex' });

  const asHost = first.client.send({ to: 'lead', body: 'x' }, { agent: 'a-cli' });
  await expect(asHost).rejects.toMatchObject({ reason: 'not_its_agent' });
  await expect(first.client.openSession({ ...SHOP })).rejects.toMatchObject({ code: 'denied' });
  await expect(firstOf(a.receive({ agent: 'codex' }))).rejects.toMatchObject({ reason: 'not_its_agent' });

  await lead.send({ to: '*', body: 'unread' });
  await first.close();
  expect(await first.ended).toBeUndefined();
  const second = await a.openSession(SHOP);
  expect([second.agent, await bodiesFor(second.client)]).toEqual(['codex', ['unread']]);
});

test('sessions that start together through two gateways get a name each, up to the bound', async () => {
  const { host, a, lead } = await hostAndLead();
  const { address } = await world.hub.startGateway();
  const further = world.client({ token: host.token, address });
  const sessions = await Promise.all([a, further, a, further, a].map((client) => client.openSession(SHOP)));
  const names = ['codex', 'codex-2', 'codex-3', 'codex-4', 'codex-5'];
  expect(sessions.map(({ agent }) => agent).sort()).toEqual(names);
  await expect(a.openSession(SHOP)).rejects.toMatchObject({ code: 'exhausted', reason: 'too_many_names' });

  sessions[1].report({ state: 'idle', problems: [WAKE_FAILED] });
  const seen = await untilAgent(lead, sessions[1].agent, ({ state }) => state === 'idle');
  expect(seen.session.problems).toEqual([WAKE_FAILED]);
  await sessions[1].close();
  expect((await a.openSession(SHOP)).agent).toBe(sessions[1].agent);
});

test('a reserved name is refused to everybody else, and sessions from elsewhere get a number', async () => {
  const { team, host, a, lead } = await hostAndLead();
  const b = world.client({ token: (await team.host('b', ['bob'])).token });
  await a.reserveName({ ...SHOP, checkOnly: true });
  expect(await namesIn(lead)).toEqual(['bob', 'lead']);
  await a.reserveName(SHOP);
  await a.reserveName(SHOP);

  const message = expect.stringContaining('held by codex in the project /src/shop on host a');
  const held = { code: 'already_exists', reason: 'name_held' };
  await expect(a.reserveName({ ...BLOG, checkOnly: true })).rejects.toMatchObject({ ...held, message });
  await expect(a.reserveName({ ...SHOP, client: 'gemini' })).rejects.toMatchObject(held);
  await expect(b.reserveName(SHOP)).rejects.toMatchObject({ ...held, subject: 'codex' });
  await expect(team.token('codex')).rejects.toMatchObject(held);
  await expect(host.mount(['codex'])).rejects.toMatchObject(held);
  for (const name of ['bob', 'lead', 'tasks', 'a-cli', 'postrider'])
    await expect(a.reserveName({ ...BLOG, name })).rejects.toMatchObject(held);
  await expect(a.reserveName({ ...BLOG, name: '../x' })).rejects.toMatchObject({ code: 'invalid' });
  await expect(lead.reserveName({ ...BLOG, name: 'lead' })).rejects.toMatchObject({ code: 'denied' });
  expect(await b.releaseNames(SHOP)).toEqual([]);

  expect(await a.openSession(BLOG)).toMatchObject({ agent: 'codex-2', wanted: 'codex' });
  expect((await b.openSession(SHOP)).agent).toBe('codex-3');
  expect((await a.openSession(SHOP)).agent).toBe('codex');
});

test('releasing a name ends its sessions, and returns the mail that waited', async () => {
  const { a, lead } = await hostAndLead();
  const sessions = [await a.openSession(SHOP), await a.openSession(SHOP)];
  await lead.send({ to: 'codex', body: 'too late' });
  expect(await a.releaseNames(SHOP)).toEqual(['codex', 'codex-2']);
  for (const { ended } of sessions) expect(await ended).toMatchObject({ reason: 'name_released' });
  expect(await namesIn(lead)).toEqual(['lead']);
  expect(await bodiesFor((await a.openSession(BLOG)).client)).toEqual([]);
  expect(await firstOf(lead.receive())).toMatchObject({
    kind: 'notice',
    body: expect.stringContaining('too late'),
  });
});

test('a session that was cut off goes on under its name, unless a newer one has taken that', async () => {
  const { host, a, lead } = await hostAndLead();
  const proxy = await startProxy(world, world.hub.addresses.grpc);
  const old = await world.client({ token: host.token, address: proxy.address }).openSession(SHOP);
  const cutOff = async () => {
    proxy.cut();
    const release = proxy.hold();
    await untilAgent(lead, 'codex', ({ state }) => state === 'offline');
    return release;
  };
  let release = await cutOff();
  old.report({ state: 'idle' });
  release();
  await untilAgent(lead, 'codex', ({ state }) => state === 'idle');

  const reading = firstOf(old.client.receive()).catch((error) => error);
  release = await cutOff();
  const newer = await a.openSession(SHOP);
  await lead.send({ to: 'codex', body: 'once' });
  release();
  expect(await old.ended).toMatchObject({ code: 'wrong_state', reason: 'session_replaced' });
  expect(await reading).toBeInstanceOf(Error);
  expect([newer.agent, await bodiesFor(newer.client)]).toEqual(['codex', ['once']]);
});

test('state and problems show as reported, end with the session, and a gone session gives up its name', async () => {
  const { a, lead } = await hostAndLead();
  const session = await a.openSession(SHOP);
  const shown = (state) => untilAgent(lead, 'codex', (agent) => agent.session.state === state);
  const problems = async () => (await lead.teamStatus()).problems;
  expect(await shown(undefined)).toMatchObject({
    state: 'working',
    stateSeen: false,
    session: { client: 'codex', host: 'a' },
  });
  await session.client.send({ to: 'lead', kind: 'idle', body: 'done' });
  await (await firstOf(lead.receive())).ack();
  for (const [reported, state] of Object.entries({
    working: 'working',
    waiting: 'working',
    idle: 'idle',
    gone: 'offline',
  })) {
    session.report({ state: reported, problems: [WAKE_FAILED] });
    expect(await shown(reported)).toMatchObject({ state, stateSeen: true });
  }
  expect(await problems()).toEqual([{ ...WAKE_FAILED, subject: 'codex' }]);
  expect(() => session.report({ state: 'asleep' })).toThrow('"asleep" is not a session state');

  const reading = firstOf(session.client.receive()).catch((error) => error);
  const next = await a.openSession(SHOP);
  await lead.send({ to: 'codex', body: 'for the new window' });
  expect(next.agent).toBe('codex');
  expect(await session.ended).toMatchObject({ reason: 'session_replaced' });
  expect(await reading).toBeInstanceOf(Error);
  expect(await problems()).toEqual([]);
  await next.close();
  expect(await shown(undefined)).toMatchObject({ state: 'offline', stateSeen: true });
  expect((await lead.teamStatus({ patienceMs: 0 })).problems).toMatchObject([
    { code: 'not_reading', subject: 'codex', fix: expect.stringContaining('Start codex') },
  ]);
});

test("a session reports for a mounted agent of its own host, and leaves that agent's mail alone", async () => {
  const { team, host, a, lead } = await hostAndLead();
  await host.mount(['alice']);
  const mounted = { ...SHOP, client: 'claude', name: 'alice', mounted: true };
  const b = world.client({ token: (await team.host('b')).token });
  await expect(b.openSession(mounted)).rejects.toMatchObject({ code: 'not_found' });
  const session = await a.openSession(mounted);
  session.report({ state: 'idle', problems: [WAKE_FAILED] });
  const alice = await untilAgent(lead, 'alice', ({ state }) => state === 'idle');
  expect(alice).toMatchObject({ layout: 'plain', session: { client: 'claude', problems: [WAKE_FAILED] } });
  await session.client.send({ to: 'lead', body: 'hi' });
  expect(await firstOf(lead.receive())).toMatchObject({ from: 'alice' });
  await expect(bodiesFor(session.client)).rejects.toMatchObject({ code: 'wrong_state' });
  expect((await a.openSession({ ...mounted, mounted: false })).agent).toBe('alice-2');
  await session.close();
  expect(await untilAgent(lead, 'alice', (agent) => !agent.session)).toMatchObject({ state: 'offline' });
});

test("a token's second session gets a number, with the token's limits, and its own mail when it starts again", async () => {
  const { team, lead } = await hostAndLead();
  const ci = world.client({ token: await team.token('ci', { only: ['receive'] }) });
  const [shop, blog] = [SHOP, BLOG].map((place) => ({ ...place, name: undefined }));
  await expect(ci.openSession(SHOP)).rejects.toMatchObject({ reason: 'not_its_agent' });
  const [first, second] = [await ci.openSession(shop), await ci.openSession(blog)];
  expect([first.agent, second.agent, second.wanted]).toEqual(['ci', 'ci-2', 'ci']);
  await expect(second.client.send({ to: 'lead', body: 'x' })).rejects.toMatchObject({
    reason: 'limited_token',
  });
  await lead.send({ to: 'ci-2', body: 'for the blog' });
  await Promise.all([first.close(), second.close()]);
  expect(await bodiesFor((await ci.openSession(blog)).client)).toEqual(['for the blog']);
});

test('names and sessions end with their host, with their token, and when that expires', async () => {
  const { team, a, lead } = await hostAndLead();
  const place = { ...SHOP, name: undefined };
  const secondOf = async (client) => (await client.openSession(place)) && client.openSession(place);
  // On a slow machine, the token may expire before its sessions are open.
  const briefly = async (lifeMs) =>
    secondOf(world.client({ token: await team.token('brief', { lifeMs }) })).catch((error) =>
      error.reason === 'expired' ? briefly(2 * lifeMs) : Promise.reject(error),
    );
  const brief = await briefly(1500);
  const [onHost, ofToken] = [await a.openSession(SHOP), await secondOf(await team.client('ci'))];
  const revoke = (name) => world.hub.admin().revoke(team.name, { name, keepNames: false });
  expect((await revoke('a')).agents).toEqual(['a-cli', 'codex']);
  expect((await revoke('ci')).agents).toEqual(['ci', 'ci-2']);
  const reasons = (await Promise.all([onHost.ended, ofToken.ended, brief.ended])).map(({ reason }) => reason);
  expect(reasons).toEqual(['revoked', 'revoked', 'expired']);
  await until('the numbered name to go', async () => (await namesIn(lead)).join() === 'brief,lead', {
    everyMs: 50,
  });
});

test('mail for the numbered name of a token that cannot receive is no problem, as for the token itself', async () => {
  const team = world.team();
  const lead = await team.client('lead');
  const ci = world.client({ token: await team.token('ci', { only: ['send'] }) });
  for (const project of ['/src/shop', '/src/blog']) await ci.openSession({ client: 'codex', project });
  expect((await lead.send({ to: '*', body: 'all' })).recipients).toEqual(['ci', 'ci-2']);
  expect((await lead.teamStatus({ patienceMs: 0 })).problems).toEqual([]);
});

test("a task's token does not speak for the next holder of its session's name", async () => {
  const { team, host, a, lead } = await hostAndLead();
  await lead.tasks.create({ subject: 'build' });
  const token = taskTokenFrom(host.token, await (await a.openSession(SHOP)).client.tasks.claim());
  const send = () => world.client({ token }).send({ to: 'lead', body: 'hello' });
  await send();
  await a.releaseNames(SHOP);
  await team.token('codex');
  await expect(send()).rejects.toMatchObject({ reason: 'not_its_agent' });
});

test("asking for a name that is registered already does not change the hub's records", async () => {
  const { team, a } = await hostAndLead();
  await a.reserveName(SHOP);
  const revision = () => new HubHome(world.hub.home).teams().find(({ name }) => name === team.name).revision;
  const before = revision();
  await a.reserveName(SHOP);
  expect(revision()).toBe(before);
});
