import type { HostContext } from '../host-context.js';
import type { Inbound } from '../inbound/inbound.js';
import type { ReceiptSender } from '../receipts/receipt-sender.js';
import type { OutgoingAttachments } from './outgoing-attachments.js';
import type { SendQueues } from './send-queues.js';
import type { Spool } from './spool.js';

/** What the parts of `Outbound` share. */
export interface OutboundContext extends HostContext {
  inbound: Inbound;
  receipts: ReceiptSender;
  attachments: OutgoingAttachments;
  spool: Spool;
  queues: SendQueues;
}
