import { expect, test } from 'vitest';
import { dial } from '../../dist/broker/connection/dial.js';
import { Liveness } from '../../dist/broker/connection/liveness.js';
import { repeatUnansweredReads } from '../../dist/broker/connection/repeated-reads.js';
import { HubHome } from '../../dist/hub/node/hub-home.js';
import { sharedWorld } from '../support/hooks.js';

const world = sharedWorld();

test('a read that the store drops is asked again, and a write is not', async () => {
  const nats = world.closeLater(await dial(new HubHome(world.hub.home).requireIdentity().systemLogin, 'hub'));
  repeatUnansweredReads(nats, new Liveness(nats, () => 0));
  const seen = [];
  nats.subscribe('test.STREAM.>', {
    callback(_error, request) {
      if (seen.includes(request.subject)) request.respond('answer');
      seen.push(request.subject);
    },
  });
  const write = nats.request('test.STREAM.PURGE.MAIL', '', { timeout: 3000 });
  expect((await nats.request('test.STREAM.INFO.MAIL', '', { timeout: 60_000 })).string()).toBe('answer');
  await expect(write).rejects.toThrow('timeout');
  expect(seen.filter((subject) => subject.includes('PURGE'))).toHaveLength(1);
});
