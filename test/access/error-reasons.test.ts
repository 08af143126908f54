import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { rawClient } from '../support/raw-grpc.js';

const world = sharedWorld({ limits: { messageBytes: 2000 } });
const TOO_LARGE = { code: 'invalid', reason: 'too_large', subject: 'limits.messageBytes' };

test('a reason and a subject reach the SDK from a call alone and from one in a pipeline', async () => {
  const client = await world.team().client('ci');
  const large = 'x'.repeat(3000);
  await expect(client.send({ to: 'ci', body: large })).rejects.toMatchObject(TOO_LARGE);

  await client.tasks.create({ subject: 'Build' });
  const task = await client.tasks.claim();
  await client.tasks.delete(task.id);
  await expect(client.tasks.renew(task)).rejects.toMatchObject({
    code: 'lease_lost',
    reason: 'task_deleted',
  });
  expect(await client.tasks.get(9).catch((error) => error)).not.toHaveProperty('reason');
});

test('any gRPC client finds them in the trailing metadata', async () => {
  const mail = rawClient(world, 'MailService', await world.team().token('ci'));
  const { metadata } = await mail
    .call('Send', { to: ['ci'], body: 'x'.repeat(3000) })
    .catch((error) => error);
  expect(metadata.get('postrider-reason')).toEqual(['too_large']);
  expect(metadata.get('postrider-subject-bin').map(String)).toEqual(['limits.messageBytes']);
});
