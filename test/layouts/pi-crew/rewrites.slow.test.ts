import { appendFileSync, closeSync, openSync } from 'node:fs';
import { expect, test } from 'vitest';
import { LogWriter } from '../../../dist/layouts/pi-crew/files/log-writer.js';
import { sharedWorld } from '../../support/hooks.js';
import { crewIn } from '../../support/pi-crew-team.js';

const world = sharedWorld();

test('lines that were appended during a rewrite of their file leave before later ones', async () => {
  const { team, hosts, start } = await crewIn(world);
  const b = await team.host('b', ['bob']);
  await b.startRelay();
  const run = start('described');
  const first = run.send('leader', 'bob', '1');
  await b.mailbox('bob').receives(1);
  await hosts[0].relay.stop();

  run.send('leader', 'bob', '2');
  const path = run.path(run.fileOf(first));
  const straggler = openSync(path, 'a');
  const edits = new Map([[first.id, (text) => text.replace('"normal"', '"normal" ')]]);
  await new LogWriter(path, { isLocked: true }).edit(edits, { hasUnlockedWriters: true });
  for (const body of ['3', '4'])
    appendFileSync(straggler, `${JSON.stringify(run.lineFor('leader', 'bob', body))}\n`);
  closeSync(straggler);
  run.send('leader', 'bob', '5');
  await hosts[0].startRelay();
  expect(await b.mailbox('bob').bodies(5)).toEqual(['1', '2', '3', '4', '5']);
});
