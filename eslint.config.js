import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

/** Each room of src/, and the rooms that it may import besides core. Imports point toward core. */
const ROOMS = {
  core: [],
  platform: [],
  rpc: ['platform'],
  identity: ['platform'],
  layouts: ['platform'],
  broker: ['platform', 'identity'],
  board: ['platform', 'identity', 'broker'],
  client: ['platform', 'identity', 'rpc'],
  gateway: ['platform', 'identity', 'rpc', 'broker', 'board'],
  relay: ['platform', 'identity', 'broker', 'layouts', 'client'],
  dashboard: ['platform', 'identity', 'board', 'gateway'],
  hub: ['platform', 'identity', 'broker', 'board', 'gateway', 'dashboard'],
  runner: ['platform', 'identity', 'client'],
  cli: [
    'platform',
    'identity',
    'broker',
    'board',
    'layouts',
    'client',
    'gateway',
    'relay',
    'dashboard',
    'hub',
    'runner',
  ],
};

function importRule(room, ...further) {
  const closed = Object.keys(ROOMS).filter((other) => ![room, 'core', ...ROOMS[room]].includes(other));
  const patterns = [
    { regex: `^(\\.\\./)+(${closed.join('|')})/`, message: `src/${room} may not import that room.` },
    ...further,
  ];
  if (room !== 'broker')
    patterns.push({ regex: '^(@nats-io/|nats$)', message: 'Only src/broker knows NATS.' });
  if (!['rpc', 'client', 'gateway'].includes(room))
    patterns.push({ regex: '^@grpc/', message: 'Use the SDK.' });
  if (room === 'core') patterns.push({ regex: '^node:(?!crypto$)', message: 'src/core does no I/O.' });
  if (room === 'relay')
    patterns.push({ regex: '/layouts/[^/]+/', message: 'Ask what a layout can do, not which it is.' });
  return { 'no-restricted-imports': ['error', { patterns }] };
}

export default defineConfig(
  { ignores: ['dist', 'src/rpc/generated'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  { files: ['test/**/*.ts', '*.ts'], extends: [typescript.configs.recommended] },
  {
    files: ['src/**/*.{ts,tsx}'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  ...Object.keys(ROOMS).map((room) => ({ files: [`src/${room}/**/*.{ts,tsx}`], rules: importRule(room) })),
  ...['*', '*/*'].map((folder) => ({
    files: [`src/layouts/${folder}/*.ts`],
    rules: importRule('layouts', {
      regex: `^${folder.replaceAll('*', '\\.\\.')}/([^./]+/|registry)`,
      message: 'A layout knows no other.',
    }),
  })),
);
