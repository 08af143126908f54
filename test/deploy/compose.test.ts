// What can be checked with no engine. `npm run test:containers` runs these files.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';

const FILES = ['docker-compose.yml', 'deploy/three-hubs.compose.yml'];
const COMPOSE = [['docker-compose'], ['docker', 'compose']].find(([program, ...args]) =>
  spawnSync(program, [...args, 'config', '--help']).stdout?.includes('--format'),
);

test.for(FILES)('Compose finds no fault with %s', (file, { skip }) => {
  skip(!COMPOSE, 'Compose is not installed');
  const [program, ...args] = [...COMPOSE, '--file', file, 'config', '--quiet'];
  expect(spawnSync(program, args, { encoding: 'utf8' })).toMatchObject({ status: 0, stderr: '' });
});

test.for(FILES)('%s builds one image, and what stays up is not root and has a health check', (file) => {
  const services = Object.values(parse(readFileSync(file, 'utf8'), { merge: true }).services);
  const [built, ...alsoBuilt] = services.filter(({ build }) => build);
  expect(alsoBuilt).toEqual([]);
  const [, userOfImage] = /^USER (.+)$/m.exec(readFileSync('deploy/Dockerfile', 'utf8'));
  const lasting = services.filter(({ restart }) => restart);
  expect(lasting.length).toBeGreaterThanOrEqual(3);
  for (const { image, user = image === built.image ? userOfImage : 'root', healthcheck } of lasting) {
    expect(user).toMatch(/^[1-9]\d*:[1-9]\d*$/);
    expect(healthcheck.test).toBeDefined();
  }
});
