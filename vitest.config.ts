import { defineConfig } from 'vitest/config';

const project = (name: string, groupOrder: number) => ({
  extends: true as const,
  test: { name, include: [`test/${name}/**/*.test.ts`], sequence: { groupOrder } },
});

export default defineConfig({
  test: {
    testTimeout: 90_000,
    hookTimeout: 60_000,
    maxWorkers: 3,
    globalSetup: 'test/support/global-setup.js',
    // The built code is run as users run it.
    server: { deps: { external: [/\/dist\//] } },
    // The kill test checks how soon mail flows again, so it has the machine to itself.
    projects: [
      project('unit', 0),
      project('system', 0),
      project('faults', 0),
      project('deploy', 0),
      project('kills', 1),
    ],
  },
});
