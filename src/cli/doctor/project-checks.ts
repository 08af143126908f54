import { existsSync } from 'node:fs';
import { clientNamed } from '../../agents/registry.js';
import { changesFile } from '../../agents/setup/edits.js';
import { type Project, projectsIn } from '../../config/projects.js';
import { shellWord } from '../../core/text/text.js';
import type { HostHome } from '../../config/host-home.js';
import { type CheckResult, fault, type Finding, ok, run, warning } from './finding.js';

async function checkProject(project: Project, teams: string[]): Promise<CheckResult> {
  const { client, folder, team, agent, postrider } = project;
  const setup = `cd ${shellWord(folder)} && postrider setup ${client}`;
  if (!existsSync(folder))
    return warning(
      `${client} is set up in ${folder}, which is gone`,
      `To free the name ${agent}: mkdir -p ${shellWord(folder)} && ${setup} --undo`,
    );
  if (!teams.includes(team))
    return fault(
      `${client} is set up in ${folder} for team ${team}, which this home is not in`,
      `Join that team again, or: ${setup} --undo`,
    );
  const lost = postrider.filter((path) => !existsSync(path));
  if (lost.length > 0)
    return fault(`${client} in ${folder} is told to run ${lost.join(' and ')}, which is gone`, setup);
  const { edits } = await clientNamed(client).planSetup(project);
  const stale = edits.filter(changesFile).map(({ path }) => path);
  if (stale.length > 0)
    return fault(
      `The entries for ${client} in ${folder} are missing or changed in ${stale.join(' and ')}`,
      setup,
    );
  return ok(`${client} in ${folder} is set up as ${agent}`);
}

export function checkProjects(home: HostHome, isWanted: (project: Project) => boolean): Promise<Finding[]> {
  const teams = home.memberships().map(({ team }) => team);
  return run('setup', async () => {
    const findings: Finding[] = [];
    for (const project of projectsIn(home.folder).filter(isWanted))
      findings.push(...(await run('setup', () => checkProject(project, teams))));
    return findings;
  });
}
