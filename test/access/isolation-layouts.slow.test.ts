// Every test here acts with a host's real credential, through a client that has none of our code.
import { expect, test } from 'vitest';
import { AdminClient } from '../../dist/client/admin-client.js';
import { sharedWorld } from '../support/hooks.js';
import { connectAsHost, publishAs } from '../support/outside-nats.js';
import { busBot, claudeLead, crewWorkers, plainAgent, swarmRole } from '../support/team-members.js';

const world = sharedWorld();

test("no layout delivers a message that claims another host's agent, in its envelope or in the tool's own field", async () => {
  const team = world.team();
  const [worker] = await crewWorkers(team, { real: 'worker' });
  const [claude, role, bot, plain] = [
    await claudeLead(team),
    await swarmRole(team, 'coder'),
    await busBot(team, 'bot'),
    await plainAgent(team, 'bob'),
  ];
  await team.host('a', ['alice']);
  const host = await team.host('m');
  const [nats, asHost] = [await connectAsHost(world, host), world.client({ token: host.token })];
  const json = JSON.stringify;
  const createdAt = new Date().toISOString();
  const line = { runId: worker.runId, direction: 'inbox', to: 'worker', createdAt, status: 'queued' };
  const natives = [
    [claude, 'claude-teams', (from, text) => json({ from, text, timestamp: createdAt, read: false })],
    [
      bot,
      'bot-bus',
      (from, content) => `${from}.msg\n${json({ id: from, from, to: 'bot', ts: '1', content })}`,
    ],
    [
      role,
      'swarmforge',
      (from, body) =>
        json({
          name: `50_${from}.handoff`,
          text: `id: ${from}\nfrom: ${from}\nto: coder\npriority: 50\ntype: note\nmessage: hi\n\n${body}\n`,
        }),
    ],
    [
      worker,
      'pi-crew',
      (from, body) =>
        json({
          ...{ type: 'line', run: worker.runId, log: 'mailbox/tasks/worker/inbox.jsonl' },
          text: json({ ...line, id: from, from, body }),
        }),
    ],
  ];
  async function outcomeOf(to, from, content) {
    const id = await publishAs(nats, host, { to, from, content });
    return (await asHost.status(id, { waitFor: 'delivered', waitMs: 20_000 })).deliveries[0];
  }
  const refused = (why) => ({ state: 'failed', reason: expect.stringMatching(why) });

  for (const { name } of [claude, role, bot, worker, plain])
    expect(await outcomeOf(name, 'alice', { body: 'forged' }), name).toMatchObject(
      refused(/may not send as "alice"/),
    );
  for (const [member, layout, textOf] of natives) {
    const claiming = (name, body) => ({ body, native: { layout, text: textOf(name, body) } });
    const from = await senderFor(host, layout);
    expect(await outcomeOf(member.name, from, claiming('alice', 'forged')), layout).toMatchObject(
      refused(/is from/),
    );
    // The same form under its own name shows that nothing else was wrong with it.
    await outcomeOf(member.name, from, claiming(from, 'honest'));
    expect(await member.gets('honest'), layout).toMatchObject({ from });
    expect(await member.count(), layout).toBe(1);
  }
  // The plain layout has no such field: the relay writes the sender, and drops one among the further keys.
  const native = { layout: 'plain', text: json({ from: 'alice', FROM: 'alice', note: 'kept' }) };
  await outcomeOf('bob', 'm-cli', { body: 'keys', native });
  const got = await plain.gets('keys');
  expect(got).toMatchObject({ from: 'm-cli', note: 'kept' });
  expect(json(got)).not.toContain('alice');
  expect(await plain.count()).toBe(1);
}, 120_000);

/** A layout reads its own form only from an agent of that layout. */
async function senderFor(host, layout) {
  const name = `own${layout.replace('-', '')}`;
  const admin = world.closeLater(new AdminClient({ token: host.token }));
  await admin.claimAgents({ agents: [name], layout, onHeld: 'refuse' });
  return name;
}
