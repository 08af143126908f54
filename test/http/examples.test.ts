import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { emptyWorld } from '../support/hooks.js';
import { startNginx, whyMissing } from '../support/real-proxies.js';
import { untilTask } from '../support/wait.js';
import { freePort } from '../support/world.js';
import { run } from './support.js';

const obstacle = whyMissing('curl', 'jq', 'python3', 'nginx');

async function hubThat(way) {
  const world = emptyWorld();
  const listen = `127.0.0.1:${await freePort()}`;
  const args = {
    'is plain': [],
    'has TLS': ['--tls'],
    'is behind nginx': ['--url', `http://${listen}/agents`],
  }[way];
  await world.hub.start({ args });
  if (args.length > 1)
    await startNginx(world, { listen, locations: { '/agents/': `http://${world.hub.addresses.grpc}` } });
  return world;
}

test.for(['is plain', 'has TLS', 'is behind nginx'])(
  'the examples need only a token of a hub that %s',
  async (way, { skip }) => {
    skip(obstacle !== undefined, obstacle);
    const world = await hubThat(way);
    const team = world.team();
    // Loopback never goes through a proxy.
    const shut = `http://127.0.0.1:${await freePort()}`;
    const [lead, env] = [
      await team.client('lead'),
      { POSTRIDER_TOKEN: await team.token('ci'), http_proxy: shut, https_proxy: shut },
    ];
    const mail = (...args) => run(resolve('examples/mail.sh'), args, { env, cwd: world.folder });
    const [body, file] = ['It\'s "$HOME" \\n\nGrüße', join(world.folder, 'a & b.txt')];
    writeFileSync(file, 'content\r\n');
    const sent = await mail('send', 'ci', body, file);
    expect(sent).toMatchObject({ code: 0, stderr: '' });
    const message = JSON.parse((await mail('read')).stdout);
    expect(message).toMatchObject({ id: sent.stdout.trim(), body, attachments: [{ name: 'a & b.txt' }] });
    expect(readFileSync(join(world.folder, message.attachments[0].id), 'utf8')).toBe('content\r\n');
    expect(await world.client({ token: env.POSTRIDER_TOKEN }).fetch()).toEqual([]);
    expect(await mail('send', 'nobody', 'hi')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Unknown recipient'),
    });

    const worker = spawn('python3', ['examples/worker.py'], {
      env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
      stdio: 'ignore',
    });
    world.closeLater({ close: () => worker.kill() });
    await lead.tasks.create({ subject: 'Sum', dataJson: '[12345678901234567890, 1]' });
    expect(await untilTask(lead.tasks, 1, { status: 'completed' })).toMatchObject({
      result: 'Sum: 12345678901234567891',
    });
    await world.hub.crash();
    await world.hub.start();
    await lead.tasks.create({ subject: 'Sum', data: ['one'], maxAttempts: 1 });
    expect((await untilTask(lead.tasks, 2, { status: 'failed' })).errors[0].reason).toContain(
      'unsupported operand',
    );
  },
);
