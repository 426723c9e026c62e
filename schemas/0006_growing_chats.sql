-- The conversations without a UUID that each file held when it was last read, as JSON.
CREATE TABLE file_chats (
    path VARCHAR NOT NULL,
    seen VARCHAR NOT NULL
);

-- Records that continue an earlier one, and so have its trace id in place of their own hash. Oldest first.
CREATE TABLE grown_chats (
    record_id VARCHAR NOT NULL,
    trace_id VARCHAR NOT NULL,
    messages_hash VARCHAR NOT NULL
);
