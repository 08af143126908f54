// What the Compose files and the Dockerfile say, in one shape whoever parsed them.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';

export const CHECKOUT = resolve(fileURLToPath(new URL('../../..', import.meta.url)));
export const LOCAL_CLUSTER = 'docker-compose.yml';
export const THREE_HUBS = 'deploy/three-hubs.compose.yml';

/** The program and its first arguments, if Compose is installed. It needs no engine for `config`. */
export const COMPOSE = [['docker-compose'], ['docker', 'compose']].find(
  ([program, ...args]) =>
    spawnSync(program, [...args, 'config', '--help']).stdout?.includes('--format') &&
    spawnSync(program, [...args, 'version']).status === 0,
);

/** Compose would put a variable's value in place of a single `$`, and nothing here does that. */
function unescaped(text) {
  return String(text).replace(/\$(.?)/g, (_, next) => {
    if (next !== '$') throw new Error(`Write $$ for a dollar sign in: ${text}`);
    return '$';
  });
}

function volumeOf(volume, folder) {
  const [source, target] = typeof volume === 'string' ? volume.split(':') : [volume.source, volume.target];
  const isBind = /^[./]/.test(source);
  return { isBind, source: isBind ? resolve(folder, source) : source, target };
}

function serviceOf(service, folder) {
  const { entrypoint, command, healthcheck: { test } = {} } = service;
  const [form, ...check] = typeof test === 'string' ? ['CMD-SHELL', test] : (test ?? []);
  return {
    image: service.image,
    user: service.user,
    restarts: service.restart !== undefined,
    command: [...(entrypoint ?? []), ...(command ?? [])].map(unescaped),
    healthCheck: form && [...(form === 'CMD-SHELL' ? ['sh', '-c'] : []), ...check].map(unescaped),
    environment: Object.entries(service.environment ?? {})
      .map(([name, value]) => [name, unescaped(value)])
      .sort(),
    dependsOn: Object.entries(service.depends_on ?? {})
      .map(([name, { condition }]) => [name, condition])
      .sort(),
    volumes: (service.volumes ?? []).map((volume) => volumeOf(volume, folder)),
  };
}

function servicesOf({ services }, file) {
  const folder = dirname(join(CHECKOUT, file));
  return Object.fromEntries(Object.entries(services).map(([name, each]) => [name, serviceOf(each, folder)]));
}

export function servicesFromYaml(file) {
  return servicesOf(parse(readFileSync(join(CHECKOUT, file), 'utf8'), { merge: true }), file);
}

export function servicesFromCompose(file) {
  const [program, ...args] = [...COMPOSE, '--file', file, 'config', '--format', 'json'];
  const { status, stdout, stderr } = spawnSync(program, args, { cwd: CHECKOUT, encoding: 'utf8' });
  if (status !== 0 || stderr !== '') throw new Error(`Compose finds fault with ${file}: ${stderr}`);
  return servicesOf(JSON.parse(stdout), file);
}

export const readServices = COMPOSE ? servicesFromCompose : servicesFromYaml;

/** The user and environment that the image gives a service, and the folders that it has made for that user. */
export function readImage() {
  const stage = readFileSync(join(CHECKOUT, 'deploy/Dockerfile'), 'utf8')
    .split(/^FROM /m)
    .at(-1);
  const [, mode, uid, gid, folders] = /^RUN install -d -m (\d+) -o (\d+) -g (\d+) (.+)$/m.exec(stage);
  return {
    user: /^USER (.+)$/m.exec(stage)[1],
    environment: [...stage.matchAll(/^ENV (\w+)=(.+)$/gm)].map(([, name, value]) => [name, value]),
    folders: { paths: folders.split(' '), mode: parseInt(mode, 8), uid: Number(uid), gid: Number(gid) },
  };
}

/** What .dockerignore lets into the image's build. */
export function buildContext() {
  return readFileSync(join(CHECKOUT, '.dockerignore'), 'utf8').match(/(?<=^!).+/gm);
}
