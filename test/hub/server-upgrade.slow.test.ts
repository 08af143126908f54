import { copyFileSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { emptyWorld } from '../support/hooks.js';
import { preload } from '../support/processes.js';
import { NEW_SERVER, newServerThatFirst, OLD_SERVER, versionOf, withoutServers } from '../support/servers.js';
import { collect, numbered, until } from '../support/wait.js';

/** A hub on the old server, stopped, with mail, an attachment and a leased task in its store. */
async function oldHub(place) {
  const world = emptyWorld();
  const { hub } = world;
  const places = { ...withoutServers(hub), named: join(world.folder, 'named') };
  copyFileSync(OLD_SERVER, places[place]);
  if (place === 'named') hub.env.POSTRIDER_NATS_SERVER = places.named;
  await hub.start();
  const team = world.team();
  const [lead, away] = [await team.token('lead'), await team.token('away')];
  const [attachment, saved] = ['sent.txt', 'saved.txt'].map((name) => join(world.folder, name));
  writeFileSync(attachment, numbered(50_000).join());
  const client = world.client({ token: lead });
  await client.send({ to: 'away', body: 'first', attachments: [attachment] });
  await client.send({ to: 'away', body: 'second' });
  await client.tasks.create({ subject: 'leased' });
  const held = await client.tasks.claim({ ttlMs: 600_000 });
  await client.close();
  await hub.child.stop();

  async function expectWholeOn(server) {
    const [one, other] = [lead, away].map((token) => world.client({ token, timeoutMs: 60_000 }));
    expect((await one.teamStatus()).server.version).toBe(versionOf(server));
    const mail = await collect(other.receive({ follow: false }));
    expect(mail.map(({ body }) => body)).toEqual(['first', 'second']);
    rmSync(saved, { force: true });
    await other.download(mail[0].attachments[0], saved);
    expect(readFileSync(saved, 'utf8')).toBe(readFileSync(attachment, 'utf8'));
    await one.tasks.renew(held);
    await Promise.all([one.close(), other.close()]);
  }
  const path = (name) => join(hub.home, 'hub', name);
  return { world, hub, places, lead, path, expectWholeOn };
}

/** As in a home that Postrider 0.1 made. */
function forgetServer({ path }) {
  for (const name of ['server.json', 'kept-nats-server']) rmSync(path(name));
}

describe.skipIf(!OLD_SERVER)('a hub on nats-server 2.10', { timeout: 300_000 }, () => {
  test.each(['named', 'onPath'])('keeps it when a newer one takes its place: %s', async (place) => {
    const { hub, places, expectWholeOn } = await oldHub(place);
    await hub.start();
    rmSync(places[place]);
    symlinkSync(NEW_SERVER, places[place]);
    const pid = hub.serverPid();
    process.kill(pid, 'SIGKILL');
    await until('another server', () => hub.serverPid() !== pid);
    await expectWholeOn(OLD_SERVER);
    await hub.child.stop();
    await hub.start();
    await expectWholeOn(OLD_SERVER);
  });

  test('keeps it with no record of it, warns, and moves up only when told to', async () => {
    const old = await oldHub('cached');
    const { world, hub, places, lead, path, expectWholeOn } = old;
    forgetServer(old);
    symlinkSync(NEW_SERVER, places.onPath);
    const doctor = async () =>
      (await world.home('runner').run(['doctor'], { env: { POSTRIDER_TOKEN: lead } })).stdout;
    await hub.start();
    await expectWholeOn(OLD_SERVER);
    expect(hub.child.stderr).toMatch(/--upgrade-server.*nats-server 2\.10\.\d+ is old/);
    expect(await doctor()).toMatch(/^WARNING +server +nats-server 2\.10\.\d+ is old.*\n.*--upgrade-server/m);
    await hub.child.stop();

    await hub.start({ args: ['--upgrade-server'] });
    await expectWholeOn(NEW_SERVER);
    expect(existsSync(path('before-upgrade'))).toBe(true);
    expect(await doctor()).toMatch(/^ok +server/m);
    await hub.child.stop();

    // The old server is still there, and now it is even named.
    await hub.start({ args: ['--upgrade-server'], env: { POSTRIDER_NATS_SERVER: places.cached } });
    await expectWholeOn(NEW_SERVER);
    expect(hub.child.stderr).toMatch(/needs no upgrade[^]*Passing over the named nats-server 2\.10/);
    expect(hub.child.stderr).not.toContain('is old');
    await hub.child.stop();

    forgetServer(old);
    await hub.start({ env: { POSTRIDER_NATS_SERVER: places.cached } });
    await expectWholeOn(NEW_SERVER);
  });

  test('does not let a newer one open its store when its own is gone', async () => {
    const old = await oldHub('onPath');
    forgetServer(old);
    rmSync(old.places.onPath);
    const { code, stderr } = await old.hub.run(['hub'], { env: { POSTRIDER_NATS_SERVER: NEW_SERVER } });
    expect([code, stderr]).toEqual([1, expect.stringContaining('needs nats-server 2.10, which wrote it')]);
  });

  test('goes back if the new server does not start, or finds less in the store', async () => {
    const { hub, places, path, expectWholeOn } = await oldHub('named');
    const streams = `${path('jetstream')}/*/streams`;
    for (const [command, cause] of [
      [`rm -r ${streams}; echo '[FTL] out of order' >&2; exit 1`, /did not start: out of order/],
      [`rm -r ${streams}/MAIL`, /MAIL of team team1 had 2 records .* and then was missing/],
      [`sed -i.old s/m4999,/x4999,/ ${streams}/OBJ_blobs/msgs/1.blk`, /OBJ_blobs of team team1 had/],
    ]) {
      newServerThatFirst(places.onPath, `export LC_ALL=C; ${command}`);
      const { code, stderr } = await hub.run(['hub', '--upgrade-server']);
      expect(code).not.toBe(0);
      expect(stderr).toMatch(cause);
      expect(stderr).toContain('The store is as it was');
    }
    await hub.start();
    await expectWholeOn(OLD_SERVER);
  });

  test('loses nothing if it is killed at any step of an upgrade, or of going back', async () => {
    const { hub, places, path, expectWholeOn } = await oldHub('named');
    const upgradeKilledAt = (step) =>
      hub.spawn(['hub', '--upgrade-server', '--prepare'], {
        node: preload('kill-at-upgrade-step.js'),
        env: { KILL_AT_STEP: String(step) },
      }).ended;
    newServerThatFirst(places.onPath, `rm -r ${path('jetstream')}/*/streams/MAIL`);
    let kills = 0;
    while ((await upgradeKilledAt(kills + 1)).signal === 'SIGKILL') {
      kills++;
      await hub.start();
      await expectWholeOn(OLD_SERVER);
      await hub.child.stop();
    }
    // Three steps make and record the copy, and three put it back.
    expect(kills).toBe(6);

    // The check has passed, and that is about to be recorded.
    newServerThatFirst(places.onPath, 'true');
    expect(await upgradeKilledAt(4)).toMatchObject({ signal: 'SIGKILL' });
    await hub.start({ args: ['--upgrade-server'] });
    expect(hub.child.stderr).toMatch(/An upgrade did not finish[^]*The store is whole/);
    await expectWholeOn(NEW_SERVER);
  });
});
