// Session agents beside released members, and a current SDK against a released hub.
import { describe, expect, test } from 'vitest';
import { emptyWorld, ownWorld } from '../support/hooks.js';
import { firstOf, until } from '../support/wait.js';
import { clientOf, install, installReleasedHub, released, teamOf } from './builds.js';
import { contentsOf, takeWaiting } from './contents.js';
import { RELEASES } from './releases.js';

const builds = await Promise.all(RELEASES.map(async (commit) => [commit, await released(commit)]));
const SHOP = { name: 'codex', client: 'codex', project: '/src/shop' };

describe.each(builds)('with release %s', { timeout: 180_000 }, (_, release) => {
  test('its relay and its SDK exchange mail and broadcasts with session agents, and see their states', async () => {
    const world = await ownWorld();
    const team = world.team();
    const home = install(release, world.home('old'));
    const host = await teamOf(world, team.name, { old: home }).host('old', ['alice']);
    const alice = host.mailbox('alice');
    const ci = await clientOf(release, world, await team.token('ci'));
    const a = world.client({ token: (await team.host('a')).token });
    const sessions = [await a.openSession(SHOP), await a.openSession(SHOP)];
    await home.startRelay();

    async function expectMail(read, wanted) {
      const got = await until('the mail', async () => (await read()).length >= wanted.length && read(), {
        everyMs: 100,
      });
      expect(got.toSorted()).toEqual(wanted.toSorted());
    }
    const takenBy =
      (client, taken = []) =>
      async () => (taken.push(...(await takeWaiting(client, world.folder))), taken);
    for (const { agent, client } of sessions) {
      await client.send({ to: ['alice', 'ci'], body: `${agent}: hello` });
      await alice.has('sent', alice.drop({ to: agent, body: `alice: for ${agent}` }));
      await ci.send({ to: agent, body: `ci: for ${agent}` });
    }
    await sessions[0].client.send({ to: '*', body: 'codex: all' });
    await alice.has('sent', alice.drop({ to: '*', body: 'alice: all' }));
    await ci.send({ to: '*', body: 'ci: all' });

    const fromSessions = ['codex: hello', 'codex-2: hello', 'codex: all'];
    const fromOld = (agent) => [`alice: for ${agent}`, `ci: for ${agent}`, 'alice: all', 'ci: all'];
    await expectMail(() => contentsOf(alice), [...fromSessions, 'ci: all']);
    await expectMail(takenBy(ci), [...fromSessions, 'alice: all']);
    await expectMail(takenBy(sessions[0].client), fromOld('codex'));
    await expectMail(takenBy(sessions[1].client), [...fromOld('codex-2'), 'codex: all']);

    sessions[0].report({
      state: 'idle',
      problems: [{ code: 'wake_failed', text: 'No way in', fix: 'Use tmux' }],
    });
    sessions[1].report({ state: 'gone' });
    const states = async () =>
      (await ci.agents()).flatMap(({ name, state }) => (name.startsWith('codex') ? state : []));
    await until('their states', async () => (await states()).join() === 'idle,offline', { everyMs: 100 });
    expect((await ci.teamStatus()).problems).toMatchObject([{ code: 'wake_failed', subject: 'codex' }]);

    const unread = alice.drop({ to: 'codex', body: 'too late' });
    await firstOf(sessions[0].client.receive());
    await a.releaseNames(SHOP);
    expect(await alice.failure(unread)).toContain('"codex" was removed');
  });

  test('its hub is named as the cause when a session cannot be opened', async () => {
    const world = emptyWorld();
    await installReleasedHub(release, world.hub).start();
    const ci = world.client({ token: await teamOf(world, 'red', {}).token('ci') });
    const tooOld = {
      code: 'unsupported',
      reason: 'hub_too_old',
      message: expect.stringContaining('upgrade'),
    };
    await expect(ci.openSession({ ...SHOP, name: 'ci' })).rejects.toMatchObject(tooOld);
    await expect(ci.reserveName(SHOP)).rejects.toMatchObject(tooOld);
  });
});
