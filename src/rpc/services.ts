import { loadSync, type ServiceDefinition } from '@grpc/proto-loader';
import { wellFormed } from '../core/text/well-formed.js';
import { packageFile } from '../config/environment.js';
import type { AdminServiceDefinition } from './generated/postrider/v1/AdminService.js';
import type { AttachmentServiceDefinition } from './generated/postrider/v1/AttachmentService.js';
import type { MailServiceDefinition } from './generated/postrider/v1/MailService.js';
import type { MirrorServiceDefinition } from './generated/postrider/v1/MirrorService.js';
import type { MonitorServiceDefinition } from './generated/postrider/v1/MonitorService.js';
import type { TaskServiceDefinition } from './generated/postrider/v1/TaskService.js';
import type { TeamServiceDefinition } from './generated/postrider/v1/TeamService.js';
import type { SpawnServiceDefinition } from './generated/postrider/v1/SpawnService.js';

// The options must match those of the type generator in scripts/setup.js.
const packageDefinition = loadSync(
  ['attachment', 'mail', 'task', 'team', 'monitor', 'mirror', 'spawn', 'admin'].map(
    (name) => `postrider/v1/${name}.proto`,
  ),
  {
    includeDirs: [packageFile('proto')],
    longs: Number,
    enums: String,
    defaults: true,
  },
);

/** Protobuf would write half a character as bytes that are not UTF-8, and a strict reader refuses those. */
function serviceNamed(name: string): unknown {
  const methods = Object.entries(packageDefinition[`postrider.v1.${name}`] as ServiceDefinition);
  return Object.fromEntries(
    methods.map(([key, method]) => [
      key,
      {
        ...method,
        requestSerialize: (request: object) => method.requestSerialize(wellFormed(request)),
        responseSerialize: (response: object) => method.responseSerialize(wellFormed(response)),
      },
    ]),
  );
}

// The SDK calls these, and `Gateway` (gateway/gateway.ts) registers a handler of the same name for each method.

/** Served by gateway/mail/mail-service.ts. */
export const mailService = serviceNamed('MailService') as MailServiceDefinition;
/** Served by gateway/tasks/task-service.ts. Claims and leases are in task-leasing.ts. */
export const taskService = serviceNamed('TaskService') as TaskServiceDefinition;
/** Served by gateway/requests/team-service.ts. */
export const teamService = serviceNamed('TeamService') as TeamServiceDefinition;
/** Served by gateway/monitor/monitor-service.ts. */
export const monitorService = serviceNamed('MonitorService') as MonitorServiceDefinition;
/** Served by gateway/tasks/task-sync-service.ts. */
export const mirrorService = serviceNamed('MirrorService') as MirrorServiceDefinition;
/** Served by gateway/mail/attachment-service.ts. */
export const attachmentService = serviceNamed('AttachmentService') as AttachmentServiceDefinition;
/** Served by gateway/spawns/spawn-service.ts. */
export const spawnService = serviceNamed('SpawnService') as SpawnServiceDefinition;
/** Served by gateway/admin/admin-service.ts. */
export const adminService = serviceNamed('AdminService') as AdminServiceDefinition;
