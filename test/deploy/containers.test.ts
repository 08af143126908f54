import { DockerComposeEnvironment, getContainerRuntimeClient, Wait } from 'testcontainers';
import { onTestFinished, test } from 'vitest';
import { buildContext, LOCAL_CLUSTER } from '../support/compose/files.js';
import { administer, newCheckout, tryTheLoggedLines, USER } from '../support/compose/user.js';
import { scratchFolder } from '../support/hooks.js';

test(
  'under an engine, the local cluster carries mail and a task, and is administered',
  { timeout: 900_000 },
  async ({ skip }) => {
    const engine = await getContainerRuntimeClient().catch((error: Error) =>
      skip(`There is no container engine: ${error.message}`),
    );
    const checkout = newCheckout(scratchFolder(), USER, [
      LOCAL_CLUSTER,
      'deploy',
      '.dockerignore',
      ...buildContext(),
    ]);
    const environment = await new DockerComposeEnvironment(checkout, LOCAL_CLUSTER)
      .withBuild()
      .withDefaultWaitStrategy(Wait.forHealthCheck())
      .withStartupTimeout(120_000)
      .up();
    onTestFinished(async () => {
      await environment.down({ removeVolumes: true });
    }, 120_000);

    const container = (service: string) => environment.getContainer(`${service}-1`);
    const cluster = {
      checkout,
      async exec(service: string, command: string[]) {
        const { exitCode: code, stdout, stderr } = await container(service).exec(command);
        return { code, stdout, stderr };
      },
      async logs() {
        const runner = engine.container.getById(container('runner').getId());
        return String(await runner.logs({ stdout: true, follow: false }));
      },
    };
    await tryTheLoggedLines(cluster);
    await administer(cluster);
  },
);
