import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** The tests of a cluster are the longest, and mostly wait for elections. */
class ClustersFirst extends BaseSequencer {
  async sort(files) {
    const isCluster = ({ moduleId }) => Number(/\/cluster[^/]*$/.test(moduleId));
    return (await super.sort(files)).sort((one, other) => isCluster(other) - isCluster(one));
  }
}

const project = (name: string, groupOrder: number) => ({
  extends: true as const,
  test: { name, include: [`test/${name}/**/*.test.ts`], sequence: { groupOrder } },
});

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
      project('unit', 0),
      project('system', 0),
      project('faults', 0),
      project('steps', 0),
      project('deploy', 0),
      project('upgrade', 0),
      project('kills', 0),
    ],
  },
});
