// systemd is the first process of a container with no network. The stand-in base image has it.
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/wait.js';
import { run, succeeds } from './user.js';

const PATIENCE = { everyMs: 300, timeoutMs: 60_000 };
const BOOT = 'umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec /usr/lib/systemd/systemd';

async function bootMachine() {
  await succeeds(['docker', 'build', '-f', 'deploy/Dockerfile', '-t', 'postrider:local', '.']);
  const id = await succeeds([
    ...[
      'docker',
      'run',
      '--detach',
      '--user=0',
      '--network=none',
      '--cgroupns=private',
      '--env=container=docker',
    ],
    ...['--cap-add=SYS_ADMIN', '--security-opt=seccomp=unconfined', '--stop-signal=RTMIN+3'],
    // On a disk of its own, systemd maps a dynamic user's folder as it does on a real machine.
    ...['--tmpfs=/run', '--volume=/var/lib', 'postrider:local', 'sh', '-ec', BOOT],
  ]);
  onTestFinished(() => run(['docker', 'rm', '--force', '--volumes', id]), 60_000);
  const shell = (line, ...flags) => ['docker', 'exec', ...flags, id, 'sh', '-ec', line];
  const hasBooted = async () =>
    /running|degraded/.test((await run(shell('systemctl is-system-running'))).stdout);
  await until('systemd', hasBooted, PATIENCE);
  async function reboot() {
    await succeeds(['docker', 'restart', '--time=60', id]);
    await until('systemd', hasBooted, PATIENCE);
  }
  return { id, shell, reboot };
}

test(
  'up installs a user unit that outlives a kill and a reboot, and down removes it',
  { timeout: 600_000 },
  async () => {
    const { shell, reboot } = await bootMachine();
    const environment = [
      'HOME=/home/postrider',
      'XDG_RUNTIME_DIR=/run/user/10001',
      'POSTRIDER_HOME=/home/postrider/100% "$odd"',
    ];
    const asUser = (line) => shell(line, '--user=10001', ...environment.map((pair) => `--env=${pair}`));
    const user = (line) => succeeds(asUser(line));
    const isServing = async () =>
      (await run(asUser('postrider send alice ping --from hub-cli --wait delivered'))).code === 0;
    await succeeds(shell('systemctl start user@10001'));
    expect(await user('postrider up --team shop')).toContain('sudo loginctl enable-linger postrider');
    await succeeds(shell('loginctl enable-linger postrider'));
    const [, unit] = /is up already .* unit (\S+) keeps it running, also after a reboot/.exec(
      await user('postrider up'),
    );
    await user('postrider mount mail --agent alice');
    expect(await isServing()).toBe(true);

    await user(`systemctl --user kill --signal=KILL ${unit}`);
    await until('a restart', isServing, PATIENCE);
    await reboot();
    await until('a start at boot', isServing, PATIENCE);
    expect(await user('postrider logs')).toMatch(/The hub has stopped[^]*The hub is ready/);

    expect(await user('postrider up --no-service')).toContain('will not outlive a reboot');
    expect(await user('ls .config/systemd/user')).not.toContain('postrider');
    expect(await user('postrider up')).toContain(unit);
    await user('postrider down');
    await reboot();
    expect(await succeeds(shell('ps -A -o args; ls -R /home/postrider/.config'))).not.toMatch(
      /main\.js|nats-server|\.service/,
    );
  },
);

test(
  "the hub's and the runner's system units work, and the runner can execute a file in its folder",
  { timeout: 600_000 },
  async () => {
    const { id, shell } = await bootMachine();
    const root = (line) => succeeds(shell(line));
    const admin =
      'POSTRIDER_HOME=/var/lib/postrider setpriv --reuid=10001 --regid=10001 --clear-groups postrider';
    await succeeds(['docker', 'cp', 'deploy/systemd/.', `${id}:/etc/systemd/system`]);
    await root('mkdir /etc/postrider; systemctl daemon-reload; systemctl start postrider-hub');
    const token = await until(
      'the hub',
      async () => (await run(shell(`${admin} token ci --team shop`))).stdout.trim(),
      PATIENCE,
    );
    await root(`printf '#!/bin/sh\\ncp /bin/echo ./own && ./own it runs\\n' > /usr/local/bin/run-task; chmod 755 /usr/local/bin/run-task
    printf 'POSTRIDER_TOKEN=${token}\\nWORK_ARGUMENTS=-- /usr/local/bin/run-task\\n' > /etc/postrider/runner.env
    systemctl start postrider-runner; ${admin} task add Try --max-attempts 1; timeout 60 env ${admin} task wait || true`);
    expect(await root('systemctl --version')).toMatch(/^systemd 257/);
    expect(JSON.parse(await root(`${admin} task show 1 --json`))).toMatchObject({
      status: 'completed',
      result: 'it runs\n',
    });
  },
);
