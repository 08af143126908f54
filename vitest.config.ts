import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** The tests of a cluster are the longest, and mostly wait for elections. */
class ClustersFirst extends BaseSequencer {
  async sort(files) {
    const isCluster = ({ moduleId }) => Number(/\/cluster[^/]*$/.test(moduleId));
    return (await super.sort(files)).sort((one, other) => isCluster(other) - isCluster(one));
  }
}

const project = (name: string, include: string, exclude: string[] = []) => ({
  extends: true as const,
  test: { name, include: [include], exclude },
});

/** These need more than the build, and have commands of their own. */
const APART = ['containers', 'deploy', 'upgrade'];

export default defineConfig({
  test: {
    testTimeout: 90_000,
    hookTimeout: 60_000,
    maxWorkers: 3,
    // Loading the built code afresh for each file would take a second each time.
    isolate: false,
    sequence: { sequencer: ClustersFirst },
    globalSetup: 'test/support/global-setup.js',
    // The built code is run as users run it.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      project('quick', 'test/**/*.test.ts', ['**/*.slow.test.ts', ...APART.map((name) => `test/${name}/**`)]),
      project('slow', 'test/**/*.slow.test.ts'),
      ...APART.map((name) => project(name, `test/${name}/**/*.test.ts`)),
    ],
  },
});
