// The mount that `postrider setup claude` makes. The client gives each session new folders, and deletes the team's at
// exit. So this mount lies in the home, and the folders of the session that leads are links to it. Its identity, its
// journal, its mail and its tasks thus outlast every session.
import { join } from 'node:path';
import { z } from 'zod';
import { CacheFile } from '../../config/json-file.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { instanceOf, isAlive } from '../../platform/process/processes.js';
import type { TeamPaths } from './files/paths.js';
import { isName } from '../../core/team/names.js';

const version = z.literal(FORMAT_VERSION);

const projectSchema = z.object({
  version,
  folder: z.string(),
  configFolder: z.string(),
  sendsCode: z.boolean().optional(),
});

const processSchema = z.object({ version, pid: z.int().positive(), instance: z.string() });

/** The client's process, and not its MCP server's, which may be started again. */
const leadSchema = processSchema.extend({
  /** Every link that leads here. Each is listed before it is made. */
  links: z.array(z.string()),
});
export type LeadRecord = z.infer<typeof leadSchema>;

export const isRunning = ({ pid, instance }: z.infer<typeof processSchema>): boolean =>
  isAlive(pid) && instanceOf(pid) === instance;

export class ProjectMount {
  readonly paths: TeamPaths;
  /** Whose mount it is. */
  readonly project: CacheFile<z.infer<typeof projectSchema>>;
  /** The session that leads, or that led last. */
  readonly lead: CacheFile<LeadRecord>;

  constructor(paths: TeamPaths) {
    this.paths = paths;
    this.project = new CacheFile(join(paths.root, 'project.json'), projectSchema);
    this.lead = new CacheFile(join(paths.root, 'lead.json'), leadSchema);
  }

  runningLead(): LeadRecord | undefined {
    const record = this.lead.read();
    return record && isRunning(record) ? record : undefined;
  }

  /** The process that stands in a teammate's pane while the teammate runs on another host. */
  standInFor(name: string): CacheFile<z.infer<typeof processSchema>> {
    return new CacheFile(join(this.paths.root, 'remote', `${name}.json`), processSchema);
  }

  runsElsewhere(name: string): boolean {
    const standIn = isName(name) ? this.standInFor(name).read() : undefined;
    return standIn !== undefined && isRunning(standIn);
  }

  codeFolder(): string | undefined {
    const project = this.paths.projectLead === undefined ? undefined : this.project.read();
    return project?.sendsCode ? project.folder : undefined;
  }
}
