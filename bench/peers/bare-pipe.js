import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from '../../test/support/processes.js';
import { FilePipe } from '../support/file-pipe.js';
import { startBareServer } from './bare-server.js';

const END = fileURLToPath(new URL('bare-pipe-end.js', import.meta.url));

export async function startBarePipe(world, binary) {
  const address = await startBareServer(world, binary);
  const path = (...names) => join(world.folder, 'bare', ...names);
  for (const role of ['receive', 'send']) {
    for (const folder of ['outbox', 'sent', 'tmp', 'inbox/new'])
      mkdirSync(path(role, folder), { recursive: true });
    const child = new Child([END, role, address, path(role)], { ipc: true });
    world.children.push(child);
    await child.ready();
  }
  return new FilePipe(world, { outbox: path('send/outbox'), inbox: path('receive/inbox/new') });
}
