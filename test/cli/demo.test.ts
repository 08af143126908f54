import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/hooks.js';
import { postrider } from '../support/processes.js';

test('the demo shows a file and a task crossing and two runners shutting down, cleans up and exits 0', async () => {
  const TMPDIR = scratchFolder();
  const { code, stdout } = await postrider(['demo'], { env: { TMPDIR } });
  expect(stdout).toMatch(/arrived +b\/mail\/bob\/inbox\/new\/50_\S+\.json.*\n.*"from":"alice","to":"bob"/);
  expect(stdout).toMatch(/claimed +by ci\/(one|two)[^]*in her inbox: "4 words"/);
  expect(stdout.match(/ci\/(one|two) approved/g)).toHaveLength(2);
  expect(stdout).toMatch(
    /log says "Found: hello wrold"[^]*postrider\/2, on which the file says "hello world"/,
  );
  expect([code, readdirSync(TMPDIR)]).toEqual([0, []]);
});

test('the demo cleans up and exits non-zero when a step fails', async () => {
  const [TMPDIR, server] = [scratchFolder(), join(scratchFolder(), 'nats-server')];
  writeFileSync(server, '#!/bin/sh\necho "nats-server: v2.15.1"\necho "[FTL] out of order" >&2\n', {
    mode: 0o755,
  });
  const { code, stdout, stderr } = await postrider(['demo'], {
    env: { TMPDIR, POSTRIDER_NATS_SERVER: server },
  });
  expect(stderr).toContain('nats-server did not start: out of order');
  expect(stdout).not.toContain('Every step worked');
  expect([code, readdirSync(TMPDIR)]).toEqual([1, []]);
});
