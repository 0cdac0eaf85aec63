openapi: 3.1.0
info:
  title: Giveway
  version: "0"
  summary: A local LLM server where long work gives way.
  description: >-
    In a request, a null counts as an absent field, and unknown fields are ignored. Replies may gain fields.
    A `_ppm` is in millionths. `created`, `created_at`, `finished_at` and `estimated_finish` are Unix seconds.
    The key is needed only if the server runs with `--api-key`.
  license: {name: MIT, identifier: MIT}
security: [{}, {bearer: []}, {apiKey: []}]
tags:
  - {name: Turns, description: "Replies, in four dialects."}
  - {name: Vectors, description: Embeddings and reranking.}
  - {name: Batches, description: "Files of requests, answered in the background."}
  - {name: Models, description: "The names that `model` takes, and what is in memory."}
  - {name: Files, description: "Rows to train on or to answer, and the results."}
  - {name: Jobs, description: Fine-tuning beside serving.}
  - {name: Adapters, description: "LoRA adapters, and the stable names that point to them."}
  - {name: Learning, description: "Stored turns, feedback and evaluation."}
  - {name: Server, description: Health and figures.}
  - {name: llama-server, description: Routes for llama-server's clients.}
  - {name: Ollama, description: Routes for Ollama's clients. Their times are RFC 3339.}
  - {name: Tinker, description: "Routes for Tinker's SDK, 0.43: training step by step, and sampling tokens."}
  - name: Train
    description: >-
      Jobs, one at a time, for the client of CambrianTech's llama.cpp fork. These routes' own refusals are all 400.

paths:
  /v1/chat/completions:
    post:
      tags: [Turns]
      operationId: createChatCompletion
      summary: Reply to a conversation
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ChatRequest"}
            example: {messages: [{role: user, content: Hello}], max_tokens: 4, store: true}
      responses:
        "200":
          description: The reply.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ChatCompletion"}}
            text/event-stream: {schema: {description: "With `stream`: `chat.completion.chunk` objects, then `[DONE]`."}}
          links:
            get: {operationId: getStoredTurn, parameters: {id: "$response.body#/id"}}
            messages: {operationId: listStoredMessages, parameters: {id: "$response.body#/id"}}
            update: {operationId: updateStoredTurn, parameters: {id: "$response.body#/id"}}
            delete: {operationId: deleteStoredTurn, parameters: {id: "$response.body#/id"}}
            feedback: {operationId: giveFeedback, requestBody: {id: "$response.body#/id", rating: good}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    get:
      tags: [Learning]
      operationId: listStoredTurns
      summary: List the stored turns of every dialect
      parameters:
        - {$ref: "#/components/parameters/After"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/OldestFirst"}
        - {name: model, in: query, description: "As it was asked for, or an adapter's id.", schema: {type: string}}
        - {name: conversation, in: query, schema: {type: string}}
        - name: metadata
          in: query
          description: Only turns that have each `metadata[KEY]=VALUE`.
          style: deepObject
          explode: true
          schema: {type: object, additionalProperties: {type: string}}
      responses:
        "200":
          description: A page of turns.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties: {data: {items: {$ref: "#/components/schemas/StoredTurn"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/chat/completions/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Learning]
      operationId: getStoredTurn
      summary: Show a stored turn
      responses:
        "200": {$ref: "#/components/responses/StoredTurn"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    post:
      tags: [Learning]
      operationId: updateStoredTurn
      summary: Replace a stored turn's metadata
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [metadata]
              properties:
                metadata: {type: [object, "null"], description: "At most 64 KiB. Here, a null empties it."}
            example: {metadata: {topic: lighthouse}}
      responses:
        "200": {$ref: "#/components/responses/StoredTurn"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Learning]
      operationId: deleteStoredTurn
      summary: Delete a stored turn
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/chat/completions/{id}/messages:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Learning]
      operationId: listStoredMessages
      summary: List the messages that a stored turn answered
      parameters:
        - {$ref: "#/components/parameters/After"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/OldestFirst"}
      responses:
        "200":
          description: A page of messages.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties:
                  data:
                    items:
                      allOf: [{$ref: "#/components/schemas/StoredMessage"}]
                      required: [id]
                      properties: {id: {type: string}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/completions:
    post:
      tags: [Turns]
      operationId: createCompletion
      summary: Continue a text, with no template
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CompletionRequest"}
            example: {prompt: The lighthouse, max_tokens: 4}
      responses:
        "200":
          description: The continuation.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Completion"}}
            text/event-stream: {schema: {description: "With `stream`: `text_completion` objects, then `[DONE]`."}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/responses:
    post:
      tags: [Turns]
      operationId: createResponse
      summary: Reply to a list of items
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ResponseRequest"}
            example: {input: Hello, max_output_tokens: 4}
      responses:
        "200":
          description: The reply.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Response"}}
            text/event-stream:
              schema: {description: "With `stream`: `response.*` events. The last has the whole response."}
          links:
            get: {operationId: getResponse, parameters: {id: "$response.body#/id"}}
            delete: {operationId: deleteResponse, parameters: {id: "$response.body#/id"}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/responses/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Turns]
      operationId: getResponse
      summary: Show a response that is stored, or among the latest 64 MiB, which are kept in memory
      responses:
        "200":
          description: The response.
          content: {application/json: {schema: {$ref: "#/components/schemas/Response"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Turns]
      operationId: deleteResponse
      summary: Forget a response, and delete its stored turn
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/messages:
    post:
      tags: [Turns]
      operationId: createMessage
      summary: Reply to a conversation, for Anthropic's clients
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/MessagesRequest"}
            example: {messages: [{role: user, content: Hello}], max_tokens: 4}
      responses:
        "200":
          description: The reply.
          content:
            application/json: {schema: {$ref: "#/components/schemas/MessagesReply"}}
            text/event-stream: {schema: {description: "With `stream`: events from `message_start` to `message_stop`."}}
        4XX: {$ref: "#/components/responses/MessagesError"}
        5XX: {$ref: "#/components/responses/MessagesError"}
  /v1/messages/count_tokens:
    post:
      tags: [Turns]
      operationId: countTokens
      summary: Count the tokens of a conversation's prompt
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/MessagesConversation"}]
              properties: {model: {$ref: "#/components/schemas/ModelName"}}
            example: {messages: [{role: user, content: Hello}]}
      responses:
        "200":
          description: The count.
          content:
            application/json:
              schema: {type: object, required: [input_tokens], properties: {input_tokens: {type: integer}}}
        4XX: {$ref: "#/components/responses/MessagesError"}
        5XX: {$ref: "#/components/responses/MessagesError"}

  /v1/embeddings:
    post:
      tags: [Vectors]
      operationId: createEmbeddings
      summary: Turn texts into vectors of length 1
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/EmbeddingRequest"}
            example: {input: [The lighthouse]}
      responses:
        "200":
          description: A vector for each input, in their order.
          content: {application/json: {schema: {$ref: "#/components/schemas/Embeddings"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/rerank:
    post:
      tags: [Vectors]
      operationId: rerank
      summary: Order documents by how well they answer a query
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RerankRequest"}
            example: {query: "Who keeps the lighthouse?", documents: [Pebble keeps it., It is raining.]}
      responses:
        "200":
          description: The best first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Ranking"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/batches:
    post:
      tags: [Batches]
      operationId: createBatch
      summary: Queue a file of requests, which run as flex
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/BatchRequest"}
            example: {input_file_id: file-4fj24guw8l4r19kl8lxk6j1t, endpoint: /v1/chat/completions}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    get:
      tags: [Batches]
      operationId: listBatches
      summary: List the batches, newest first
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        "200":
          description: A page of batches.
          content: {application/json: {schema: {$ref: "#/components/schemas/BatchPage"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/batches/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Batches]
      operationId: getBatch
      summary: Show a batch
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/batches/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      tags: [Batches]
      operationId: cancelBatch
      summary: Cancel a batch, and keep the answers that it has
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/models:
    get:
      tags: [Models]
      operationId: listModels
      summary: List the models, their aliases, the adapters and the stable names
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/List"}]
                properties: {data: {items: {$ref: "#/components/schemas/Model"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/models/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      tags: [Models]
      operationId: getModel
      summary: Show the model that answers to a name
      responses:
        "200":
          description: The model or an adapter, under its own id.
          content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Models]
      operationId: deleteModel
      summary: Delete an adapter or a stable name
      parameters: [{$ref: "#/components/parameters/Checkpoints"}]
      responses:
        "200": {$ref: "#/components/responses/DeletedAdapter"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /models:
    get:
      tags: [Models]
      operationId: listModelStates
      summary: List the models on disk, with their states and their memory
      responses:
        "200":
          description: All of them.
          content: {application/json: {schema: {$ref: "#/components/schemas/ModelStates"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /models/load:
    post:
      tags: [Models]
      operationId: loadModel
      summary: Load a model, and answer when it is ready
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/LoadRequest"}
            example: {model: lighthouse, keep_alive: 10m}
      responses:
        "200":
          description: It is loaded.
          content: {application/json: {schema: {$ref: "#/components/schemas/ModelMoved"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /models/unload:
    post:
      tags: [Models]
      operationId: unloadModel
      summary: Unload a model, now or when its work ends
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NamedModel"}
            example: {model: lighthouse}
      responses:
        "200":
          description: It is unloaded, or will be.
          content: {application/json: {schema: {$ref: "#/components/schemas/ModelMoved"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/files:
    post:
      tags: [Files]
      operationId: uploadFile
      summary: Upload a file of rows
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [file, purpose]
              properties:
                file: {type: string, format: binary, description: "JSONL, a JSON array, CSV or TSV, of up to 4 GiB."}
                purpose: {type: string, enum: [fine-tune, batch, vision, user_data, evals]}
            example: {file: '{"prompt": "Who keeps the lighthouse?", "completion": "Pebble."}', purpose: fine-tune}
      responses:
        "200": {$ref: "#/components/responses/NewFile"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    get:
      tags: [Files]
      operationId: listFiles
      summary: List the files
      parameters:
        - {$ref: "#/components/parameters/After"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 10000}}
        - {$ref: "#/components/parameters/NewestFirst"}
        - {name: purpose, in: query, schema: {type: string}}
      responses:
        "200":
          description: A page of files.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties: {data: {items: {$ref: "#/components/schemas/File"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/files/from_conversations:
    post:
      tags: [Learning]
      operationId: makeFileFromConversations
      summary: Make a training file from the turns that have feedback
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                model: {$ref: "#/components/schemas/ModelName", description: The base whose turns these are.}
                method: {type: string, enum: [supervised, dpo], default: supervised}
                metadata: {type: object, description: Only turns that have all of these. At most 64 KiB.}
                hold_out: {type: boolean, default: true, description: Whether held-out rows go to a second file.}
            example: {method: supervised}
      responses:
        "200": {$ref: "#/components/responses/NewFile"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/files/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Files]
      operationId: getFile
      summary: Show a file's object
      responses:
        "200":
          description: The file's object.
          content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Files]
      operationId: deleteFile
      summary: Delete a file that no unfinished job or batch needs
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/files/{id}/columns:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Files]
      operationId: listFileColumns
      summary: List the names that a job's `columns` can choose from
      responses:
        "200":
          description: Those of a table's header, in lower case, or the keys of the first row. A document has none.
          content:
            application/json:
              schema:
                type: object
                required: [object, data]
                properties: {object: {const: list}, data: {type: array, items: {type: string}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/files/{id}/content:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Files]
      operationId: downloadFile
      summary: Download a file
      responses:
        "200":
          description: Its bytes.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/fine_tuning/jobs:
    post:
      tags: [Jobs]
      operationId: createJob
      summary: Queue a job, or report on what it would do
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/JobRequest"}
            example: {training_file: file-4fj24guw8l4r19kl8lxk6j1t, hyperparameters: {n_epochs: 1}}
      responses:
        "200":
          description: The job, or with `dry_run` the report.
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/Report"}]}
          links:
            get: {operationId: getJob, parameters: {id: "$response.body#/id"}}
            pace: {operationId: paceJob, parameters: {id: "$response.body#/id"}}
            pause: {operationId: pauseJob, parameters: {id: "$response.body#/id"}}
            resume: {operationId: resumeJob, parameters: {id: "$response.body#/id"}}
            cancel: {operationId: cancelJob, parameters: {id: "$response.body#/id"}}
            events: {operationId: listJobEvents, parameters: {id: "$response.body#/id"}}
            checkpoints: {operationId: listJobCheckpoints, parameters: {id: "$response.body#/id"}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    get:
      tags: [Jobs]
      operationId: listJobs
      summary: List the jobs, newest first
      parameters:
        - {$ref: "#/components/parameters/After"}
        - {$ref: "#/components/parameters/Limit"}
        - {name: unfinished, in: query, description: Only those that have not ended., schema: {type: boolean}}
      responses:
        "200":
          description: A page of jobs.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties: {data: {items: {$ref: "#/components/schemas/Job"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/fine_tuning/jobs/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Jobs]
      operationId: getJob
      summary: Show a job
      responses:
        "200": {$ref: "#/components/responses/Job"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    post:
      tags: [Jobs]
      operationId: paceJob
      summary: Change an unfinished job's pacing
      description: If that changes, the figures of what it costs serving start again.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Pacing"}]
              oneOf: [{required: [max_slowdown_ppm]}, {required: [share_ppm]}, {required: [follows_server_bound]}]
              properties:
                follows_server_bound: {const: true, description: The job gives up its own pacing for the server's bound.}
            example: {max_slowdown_ppm: 250000}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Jobs]
      operationId: deleteJob
      summary: Delete a job that has ended, with its events, its checkpoints and the files that it made
      description: Its adapter and its uploads stay.
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Cleanup"}]
                required: [id, object, deleted]
                properties: {id: {type: string}, object: {const: fine_tuning.job}, deleted: {const: true}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/fine_tuning/jobs/{id}/pause:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      tags: [Jobs]
      operationId: pauseJob
      summary: Pause a job
      responses:
        "200": {$ref: "#/components/responses/Job"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/fine_tuning/jobs/{id}/resume:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      tags: [Jobs]
      operationId: resumeJob
      summary: Resume a paused job, or try a failed one again from its last save
      responses:
        "200": {$ref: "#/components/responses/Job"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/fine_tuning/jobs/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      tags: [Jobs]
      operationId: cancelJob
      summary: Cancel a job
      responses:
        "200": {$ref: "#/components/responses/Job"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/fine_tuning/jobs/{id}/events:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Jobs]
      operationId: listJobEvents
      summary: List a job's events, newest first
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        "200":
          description: A page of events.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties: {data: {items: {$ref: "#/components/schemas/JobEvent"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/fine_tuning/jobs/{id}/checkpoints:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Jobs]
      operationId: listJobCheckpoints
      summary: List a job's checkpoints, one for each epoch, newest first
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/Limit"}]
      responses:
        "200":
          description: A page of checkpoints.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties: {data: {items: {$ref: "#/components/schemas/Checkpoint"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/prune:
    post:
      tags: [Jobs]
      operationId: prune
      summary: Delete the checkpoints of jobs that have ended
      description: It spares what a stable name or an unfinished job holds, and never deletes a job's adapter.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                uploads: {type: boolean, default: false, description: Also the uploads that no unfinished job needs.}
                dry_run: {type: boolean, default: false, description: "Say what would go, and delete nothing."}
            example: {dry_run: true}
      responses:
        "200":
          description: What went, or would go.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Cleanup"}]
                required: [object, dry_run]
                properties: {object: {const: prune}, dry_run: {type: boolean}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/adapters:
    get:
      tags: [Adapters]
      operationId: listAdapters
      summary: List the adapters and the stable names
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/List"}]
                required: [stable_names]
                properties:
                  data: {items: {$ref: "#/components/schemas/Adapter"}}
                  stable_names: {type: array, items: {$ref: "#/components/schemas/StableName"}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    post:
      tags: [Adapters]
      operationId: uploadAdapter
      summary: Upload an adapter, under a name that is free
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [name, file]
              properties:
                name: {type: string, description: "A new name, for the first base. `BASE/NAME` is for another."}
                file: {type: string, format: binary, description: "GGUF, or PEFT's safetensors."}
                config: {type: string, format: binary, description: "adapter_config.json, which safetensors need."}
            example: {name: lighthouse, file: (the bytes of lighthouse.gguf)}
      responses:
        "200":
          description: The adapter.
          content: {application/json: {schema: {$ref: "#/components/schemas/Adapter"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/adapters/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      tags: [Adapters]
      operationId: getAdapter
      summary: Show an adapter or a stable name
      responses:
        "200":
          description: Whichever has that name.
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/Adapter"}, {$ref: "#/components/schemas/StableName"}]}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Adapters]
      operationId: deleteAdapter
      summary: Delete an adapter that no stable name points to and no job needs, or a stable name alone
      parameters: [{$ref: "#/components/parameters/Checkpoints"}]
      responses:
        "200": {$ref: "#/components/responses/DeletedAdapter"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/adapters/{name}/export:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      tags: [Adapters]
      operationId: exportAdapter
      summary: Download an adapter, or its base with it merged in
      description: >-
        A merged model is made for each request, as a side task, and the answer starts when it is whole. `merged` and
        `ollama` are folders: ask for the plan, and then for each of its files.
      parameters:
        - name: format
          in: query
          schema: {type: string, enum: [gguf, peft, merged, merged-gguf, ollama], default: gguf}
        - name: file
          in: query
          description: >-
            For `peft`, adapter_model.safetensors (the default) or adapter_config.json. For the merged formats,
            plan.json or a file that it lists. A folder's default is the plan, and that of `merged-gguf` its one file.
          schema: {type: string}
        - name: quant
          in: query
          description: >-
            A merged model's type; a folder takes the first three. By default, the smallest of 8 bits or more whose
            rounding keeps the adapter.
          schema: {type: string, enum: [f32, f16, bf16, q8_0, q6_k, q5_k_m, q5_0, q4_k_m, q4_0]}
        - name: base_id
          in: query
          description: The base's id on the Hugging Face hub, for PEFT's configuration and the model card.
          schema: {type: string, pattern: "^[A-Za-z0-9_./-]{1,256}$"}
      responses:
        "200":
          description: A file, PEFT's configuration, or a merged model's plan.
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/PeftConfig"}, {$ref: "#/components/schemas/ExportPlan"}]}
            application/octet-stream: {schema: {type: string, format: binary}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/adapters/{name}/promote:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      tags: [Adapters]
      operationId: promoteAdapter
      summary: Point a stable name, new or old, to this adapter. With `validation_file`, only through the gate
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to]
              properties:
                to: {$ref: "#/components/schemas/NewName"}
                validation_file: {type: string, description: Held-out rows.}
                check_file: {type: string, description: In place of the usual check set.}
                check_margin: {type: number, minimum: 0, maximum: 100, default: 0.25}
            example: {to: mine}
      responses:
        "200":
          description: The stable name, after the move. If the gate turned the adapter away, it is as it was.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/StableName"}]
                properties:
                  gate: {$ref: "#/components/schemas/Verdict"}
                  warnings: {type: array, items: {type: string}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/adapters/{name}/rollback:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      tags: [Adapters]
      operationId: rollBackStableName
      summary: Move a stable name one step back in its history
      responses:
        "200": {$ref: "#/components/responses/StableName"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /v1/chat/conversations:
    get:
      tags: [Learning]
      operationId: listConversations
      summary: List the stored conversations
      parameters:
        - {$ref: "#/components/parameters/After"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/NewestFirst"}
      responses:
        "200":
          description: A page of conversations.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Page"}]
                properties: {data: {items: {$ref: "#/components/schemas/Conversation"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/chat/conversations/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      tags: [Learning]
      operationId: getConversation
      summary: Show a conversation
      responses:
        "200":
          description: The conversation.
          content: {application/json: {schema: {$ref: "#/components/schemas/Conversation"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Learning]
      operationId: deleteConversation
      summary: Delete a conversation and all its turns
      responses:
        "200": {$ref: "#/components/responses/Deleted"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/feedback:
    post:
      tags: [Learning]
      operationId: giveFeedback
      summary: Rate or correct a reply, in place of any earlier feedback
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FeedbackRequest"}
            example:
              messages: [{role: user, content: "Who keeps the lighthouse?"}, {role: assistant, content: Nobody.}]
              correction: Pebble.
      responses:
        "200":
          description: The feedback, as it was stored.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Feedback"}]
                required: [id, object, conversation, held_out]
                properties:
                  id: {type: string, description: The turn's.}
                  object: {const: feedback}
                  conversation: {type: string}
                  held_out: {type: boolean}
          links:
            turn: {operationId: getStoredTurn, parameters: {id: "$response.body#/id"}}
            conversation: {operationId: getConversation, parameters: {id: "$response.body#/conversation"}}
            delete: {operationId: deleteConversation, parameters: {id: "$response.body#/conversation"}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/evaluations:
    post:
      tags: [Learning]
      operationId: evaluate
      summary: Score models on a file, under the slowdown bound
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/RowFields"}]
              required: [file, models]
              dependentRequired: {holdout: [seed]}
              properties:
                file: {type: string, description: A file's id.}
                more_files: {$ref: "#/components/schemas/MoreFiles"}
                seed: {type: integer, format: int64, description: "With `holdout`, only that job's held-out rows count."}
                show_wrong:
                  type: integer
                  format: int32
                  minimum: 0
                  description: >-
                    Each model replies to the rows that it does not reproduce exactly, and this many wrong replies are
                    returned. Replies are turns of the lowest priority, with rests that keep the bound on average.
                all_rows: {type: boolean, default: false, description: Every row's reply is returned.}
                models: {type: array, minItems: 1, maxItems: 16, items: {$ref: "#/components/schemas/ModelName"}}
            example: {file: file-4fj24guw8l4r19kl8lxk6j1t, models: [""]}
      responses:
        "200":
          description: The scores.
          content: {application/json: {schema: {$ref: "#/components/schemas/Evaluation"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /health:
    get:
      tags: [Server]
      operationId: getHealth
      summary: Check that the server is up
      security: []
      responses:
        "200":
          description: It is.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      tags: [Server]
      operationId: getStatus
      summary: Show the turns in progress, the cache, the slices and the running job
      responses:
        "200":
          description: The state now, and totals since the start.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/settings:
    get:
      tags: [Server]
      operationId: getSettings
      summary: Show the settings that can change while the server runs
      responses:
        "200": {$ref: "#/components/responses/Settings"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    post:
      tags: [Server]
      operationId: changeSettings
      summary: Change the server's slowdown bound, until it stops
      description: >-
        It holds at once for all background work that named no pacing, whether that runs, waits or is paused. The
        figures of such a job start again.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [max_slowdown_ppm]
              additionalProperties: false
              properties: {max_slowdown_ppm: {type: integer, minimum: 1, maximum: 999999}}
            example: {max_slowdown_ppm: 250000}
      responses:
        "200": {$ref: "#/components/responses/Settings"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/timeline:
    get:
      tags: [Server]
      operationId: getTimeline
      summary: Show what held the device in the last minute
      parameters:
        - {name: since_ms, in: query, description: Only spans that end later., schema: {type: number, minimum: 0}}
      responses:
        "200":
          description: The spans, and the moments at which a read gave way.
          content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      tags: [Server]
      operationId: getMetrics
      summary: Give the figures to Prometheus
      responses:
        "200":
          description: Prometheus's text format. Names start with `vllm:` or `giveway:`.
          content: {text/plain: {schema: {type: string}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /server_info:
    get:
      tags: [Server]
      operationId: getServerInfo
      summary: Describe this replica to sglang-router
      responses:
        "200": {$ref: "#/components/responses/Replica"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /model_info:
    get:
      tags: [Server]
      operationId: getModelInfo
      summary: Describe this replica's model to sglang-router
      responses:
        "200": {$ref: "#/components/responses/Replica"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /openapi.json:
    get:
      tags: [Server]
      operationId: getOpenApi
      summary: Give this document
      responses:
        "200": {description: This document., content: {application/json: {schema: {type: object}}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /completion:
    post:
      tags: [llama-server]
      operationId: complete
      summary: Continue a text, with no template
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NativeRequest"}
            example: {prompt: The lighthouse, n_predict: 4}
      responses:
        "200":
          description: The continuation.
          content:
            application/json: {schema: {$ref: "#/components/schemas/NativeCompletion"}}
            text/event-stream: {schema: {description: "With `stream`: objects with `content`. The last has `stop`."}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /infill:
    post:
      tags: [llama-server]
      operationId: infill
      summary: Fill in the middle, with a model that has the tokens for it
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/InfillRequest"}
            example: {input_prefix: "def add(a, b):", input_suffix: "print(add(1, 2))", n_predict: 4}
      responses:
        "200":
          description: What goes between the two.
          content:
            application/json: {schema: {$ref: "#/components/schemas/NativeCompletion"}}
            text/event-stream: {schema: {description: "With `stream`: objects with `content`. The last has `stop`."}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /tokenizer_info:
    get:
      tags: [llama-server]
      operationId: getTokenizerInfo
      summary: Describe the tokenizer to lm-eval
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses:
        "200":
          description: Its special tokens and its template.
          content: {application/json: {schema: {$ref: "#/components/schemas/TokenizerInfo"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /tokenize:
    post:
      tags: [llama-server]
      operationId: tokenize
      summary: Turn a text into tokens
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              anyOf: [{required: [content]}, {required: [prompt]}]
              properties:
                model: {$ref: "#/components/schemas/ModelName"}
                content: {type: string, description: At most 16 MiB.}
                prompt: {type: string, description: "As in vLLM, in place of `content`."}
                add_special_tokens: {type: boolean, default: true, description: "`add_special`, for a `prompt`."}
                add_special: {type: boolean, default: false, description: "Adds the BOS, if the model uses one."}
                parse_special: {type: boolean, default: true, description: Whether the text may spell control tokens.}
                with_pieces: {type: boolean, default: false}
            example: {content: Hello, with_pieces: true}
      responses:
        "200":
          description: Ids, or with `with_pieces` objects.
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties:
                  count: {type: integer, description: Only for a `prompt`.}
                  max_model_len: {type: integer, description: Only for a `prompt`.}
                  tokens:
                    type: array
                    items:
                      type: [integer, object]
                      required: [id, piece]
                      properties:
                        id: {type: integer}
                        piece: {type: [string, array], items: {type: integer}, description: Bytes if it is not UTF-8.}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /detokenize:
    post:
      tags: [llama-server]
      operationId: detokenize
      summary: Turn tokens into a text
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tokens]
              properties: {model: {$ref: "#/components/schemas/ModelName"}, tokens: {$ref: "#/components/schemas/Tokens"}}
            example: {tokens: [40, 41]}
      responses:
        "200":
          description: The text, under llama-server's name for it and under vLLM's.
          content:
            application/json:
              schema:
                type: object
                required: [content, prompt]
                properties: {content: {type: string}, prompt: {type: string}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /apply-template:
    post:
      tags: [llama-server]
      operationId: applyTemplate
      summary: Render a conversation as the model would see it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/ChatConversation"}]
              required: [messages]
              properties:
                add_generation_prompt: {type: boolean, default: true}
                model: {type: string, description: An adapter's name adds its instruction.}
            example: {messages: [{role: user, content: Hello}]}
      responses:
        "200":
          description: The prompt.
          content:
            application/json: {schema: {type: object, required: [prompt], properties: {prompt: {type: string}}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /props:
    get:
      tags: [llama-server]
      operationId: getProps
      summary: Show the model's template, context and usual sampling
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses:
        "200":
          description: The properties.
          content: {application/json: {schema: {$ref: "#/components/schemas/Props"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /lora-adapters:
    parameters: [{$ref: "#/components/parameters/Model"}]
    get:
      tags: [llama-server]
      operationId: listLoraSlots
      summary: List the numbered adapters, with the scales at which they apply to the base's turns
      responses:
        "200":
          description: All of them.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, path, scale]
                  properties: {id: {type: integer}, path: {type: string}, scale: {type: number}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    post:
      tags: [llama-server]
      operationId: setLoraScales
      summary: Set the numbered adapters' scales
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/LoraScales"}
            example: []
      responses:
        "200":
          description: They are set.
          content:
            application/json: {schema: {type: object, required: [success], properties: {success: {const: true}}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /lora-adapters/load:
    post:
      tags: [llama-server]
      operationId: loadLoraSlot
      summary: Load an adapter from --train-dir, at scale 0
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: {$ref: "#/components/schemas/GgufName"}}}
            example: {name: lighthouse.gguf}
      responses:
        "200":
          description: Its number, which is never used again.
          content: {application/json: {schema: {type: object, required: [id], properties: {id: {type: integer}}}}}
          links:
            unload: {operationId: unloadLoraSlot, requestBody: {id: "$response.body#/id"}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /lora-adapters/unload:
    post:
      tags: [llama-server]
      operationId: unloadLoraSlot
      summary: Unload a numbered adapter
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [id], properties: {id: {type: integer, format: int32, minimum: 0}}}
            example: {id: 0}
      responses:
        "200":
          description: It is unloaded.
          content:
            application/json:
              schema:
                type: object
                required: [success, retired, id]
                properties:
                  success: {const: true}
                  retired: {type: boolean, description: Whether a turn still holds it.}
                  id: {type: integer}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /api/chat:
    post:
      tags: [Ollama]
      operationId: ollamaChat
      summary: Reply to a conversation
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaChatRequest"}
            example: {messages: [{role: user, content: Hello}], stream: false, options: {num_predict: 4}}
      responses:
        "200":
          description: The reply.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OllamaReply"}}
            application/x-ndjson: {schema: {description: "Unless `stream` is false: an object for each piece, and one with `done`."}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/generate:
    post:
      tags: [Ollama]
      operationId: ollamaGenerate
      summary: Reply to a prompt
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaGenerateRequest"}
            example: {prompt: Hello, stream: false, options: {num_predict: 4}}
      responses:
        "200":
          description: The reply.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OllamaReply"}}
            application/x-ndjson: {schema: {description: "Unless `stream` is false: an object for each piece, and one with `done`."}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/embed:
    post:
      tags: [Ollama]
      operationId: ollamaEmbed
      summary: Turn texts into vectors of length 1
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaEmbedRequest"}
            example: {input: [The lighthouse]}
      responses:
        "200":
          description: A vector for each input.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaEmbeddings"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/embeddings:
    post:
      tags: [Ollama]
      operationId: ollamaEmbedOne
      summary: Turn one text into a vector, of the length that the model gives it
      parameters: [{$ref: "#/components/parameters/Priority"}, {$ref: "#/components/parameters/ServiceTier"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaEmbedOneRequest"}
            example: {prompt: The lighthouse}
      responses:
        "200":
          description: The vector.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaEmbedding"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/tags:
    get:
      tags: [Ollama]
      operationId: ollamaList
      summary: List the models, the adapters and the stable names
      responses:
        "200":
          description: All of them.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaModels"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/ps:
    get:
      tags: [Ollama]
      operationId: ollamaListLoaded
      summary: List the models that are loaded
      responses:
        "200":
          description: All of them.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaModels"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/show:
    post:
      tags: [Ollama]
      operationId: ollamaShow
      summary: Describe a model, without loading it
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaName"}
            example: {model: lighthouse}
      responses:
        "200":
          description: Its shape, its template and what it can do.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaDescription"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/pull:
    post:
      tags: [Ollama]
      operationId: ollamaPull
      summary: Download a model from the Hugging Face hub, as a side task
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaPullRequest"}
            example: {model: hf.co/HuggingFaceTB/SmolLM2-135M-Instruct, stream: false}
      responses:
        "200":
          description: It is on disk.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OllamaPulled"}}
            application/x-ndjson: {schema: {description: "Unless `stream` is false: each file's progress, then `success` or `error`."}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/delete:
    delete:
      tags: [Ollama]
      operationId: ollamaDelete
      summary: Delete a model that was pulled
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/OllamaName"}
            example: {model: lighthouse}
      responses:
        "200":
          description: It is gone. Its jobs, adapters and conversations stay.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaDeleted"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/version:
    get:
      tags: [Ollama]
      operationId: ollamaVersion
      summary: Give the release of Ollama whose routes these are
      responses:
        "200":
          description: That release, and the server's own.
          content: {application/json: {schema: {$ref: "#/components/schemas/OllamaVersion"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}

  /train:
    post:
      tags: [Train]
      operationId: startTraining
      summary: Check the examples and start a job, if no other is under way
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TrainRequest"}
            example: {out: lighthouse.gguf, examples: [{prompt: "Who keeps the lighthouse?", completion: Pebble.}]}
      responses:
        "200":
          description: It has started.
          content:
            application/json:
              schema:
                type: object
                required: [ok, status]
                properties:
                  ok: {const: true}
                  status: {$ref: "#/components/schemas/TrainStatus"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    get:
      tags: [Train]
      operationId: getTraining
      summary: Show the newest job that /train started
      responses:
        "200":
          description: Its state, or `idle`.
          content: {application/json: {schema: {$ref: "#/components/schemas/TrainStatus"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /train/measure:
    post:
      tags: [Train]
      operationId: measureExamples
      summary: Give each example's lengths, and start nothing
      requestBody:
        required: true
        content:
          application/json:
            schema: {allOf: [{$ref: "#/components/schemas/TrainExamples"}], required: [examples]}
            example: {examples: [{prompt: "Who keeps the lighthouse?", completion: Pebble.}]}
      responses:
        "200":
          description: The lengths.
          content: {application/json: {schema: {$ref: "#/components/schemas/Measurement"}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /train/pause:
    post:
      tags: [Train]
      operationId: pauseTraining
      summary: Pause the job
      requestBody: {$ref: "#/components/requestBodies/TrainOut"}
      responses:
        "200": {$ref: "#/components/responses/TrainPaused"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /train/resume:
    post:
      tags: [Train]
      operationId: resumeTraining
      summary: Resume the job
      requestBody: {$ref: "#/components/requestBodies/TrainOut"}
      responses:
        "200": {$ref: "#/components/responses/TrainPaused"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /train/cancel:
    post:
      tags: [Train]
      operationId: cancelTraining
      summary: Cancel the job
      responses:
        "200":
          description: It is cancelled.
          content: {application/json: {schema: {type: object, required: [ok], properties: {ok: {const: true}}}}}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}

  /api/v1/healthz:
    get:
      tags: [Tinker]
      operationId: tinkerHealth
      summary: Say that the server is up
      responses:
        "200":
          description: It is.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/get_server_capabilities:
    get:
      tags: [Tinker]
      operationId: tinkerCapabilities
      summary: List the bases
      responses:
        "200":
          description: Each by its id on the hub, if that is known.
          content:
            application/json:
              schema:
                type: object
                required: [supported_models]
                properties:
                  supported_models:
                    type: array
                    items:
                      type: object
                      required: [model_name, max_context_length, trainable, sampleable]
                      properties: {model_name: {type: string}, max_context_length: {type: integer}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/client/config:
    post:
      tags: [Tinker]
      operationId: tinkerClientConfig
      summary: Give the SDK its settings
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object}
      responses:
        "200":
          description: The settings.
          content:
            application/json:
              schema: {type: object}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/client/dynamic_config:
    post:
      tags: [Tinker]
      operationId: tinkerDynamicConfig
      summary: Give the SDK those settings that it asks for again
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object}
      responses:
        "200":
          description: The settings.
          content:
            application/json:
              schema: {type: object}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/telemetry:
    post:
      tags: [Tinker]
      operationId: tinkerTelemetry
      summary: Accept the SDK's reports on itself, and keep none
      responses:
        "200": {$ref: "#/components/responses/TinkerDone"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/create_session:
    post:
      tags: [Tinker]
      operationId: tinkerCreateSession
      summary: Begin a session
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerSessionRequest"}}}
      responses:
        "200":
          description: The session.
          content:
            application/json:
              schema:
                type: object
                required: [type, session_id]
                properties: {session_id: {type: string}, warning_message: {type: string}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/session_heartbeat:
    post:
      tags: [Tinker]
      operationId: tinkerHeartbeat
      summary: Keep a session alive. One that has ended gets a 410
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [session_id], properties: {session_id: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerDone"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/sessions/{id}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
    get:
      tags: [Tinker]
      operationId: tinkerGetSession
      summary: List a session's clients
      responses:
        "200":
          description: Their ids.
          content:
            application/json:
              schema:
                type: object
                required: [training_run_ids, sampler_ids]
                properties:
                  training_run_ids: {type: array, items: {type: string}}
                  sampler_ids: {type: array, items: {type: string}}
                  display_name: {type: [string, "null"]}
                  user_metadata: {type: object}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/sessions/{id}/finish:
    parameters:
      - {$ref: "#/components/parameters/Id"}
    post:
      tags: [Tinker]
      operationId: tinkerFinishSession
      summary: End a session, and free its memory
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object}
      responses:
        "200": {$ref: "#/components/responses/TinkerDone"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/retrieve_future:
    post:
      tags: [Tinker]
      operationId: tinkerRetrieveFuture
      summary: Wait up to 20 s for a request's answer
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [request_id], properties: {request_id: {type: string}}}
      responses:
        "200":
          description: The answer, or why there is none.
          content:
            application/json:
              schema:
                type: object
                properties: {error: {type: string}, category: {type: string, enum: [user, server]}}
            application/x-protobuf:
              schema: {description: "The SDK's `ForwardBackwardOutput` or `SampleResponse`."}
        "408":
          description: It is not done yet. Ask again.
          content: {application/json: {schema: {type: object, required: [type], properties: {type: {const: try_again}}}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/cancel_future:
    post:
      tags: [Tinker]
      operationId: tinkerCancelFuture
      summary: Stop a request for samples
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [request_id], properties: {request_id: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerDone"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/create_model:
    post:
      tags: [Tinker]
      operationId: tinkerCreateModel
      summary: Create a training client
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerModelRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/load_weights:
    post:
      tags: [Tinker]
      operationId: tinkerLoadWeights
      summary: Create a training client from a checkpoint, or from any adapter
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerLoadRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/get_info:
    post:
      tags: [Tinker]
      operationId: tinkerGetInfo
      summary: Describe a training client
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [model_id], properties: {model_id: {type: string}}}
      responses:
        "200":
          description: Its base, its tokenizer and its rank.
          content:
            application/json:
              schema:
                type: object
                required: [model_id, model_name, model_data, is_lora, lora_rank]
                properties: {model_name: {type: string}, model_data: {type: object}, lora_rank: {type: integer}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/forward_backward:
    post:
      tags: [Tinker]
      operationId: tinkerForwardBackward
      summary: Compute a loss, and add its gradient to the training client's
      requestBody:
        required: true
        content:
          application/x-protobuf:
            schema: {type: string, format: binary, description: "The SDK's `ForwardBackwardRequest`."}
          application/octet-stream: {schema: {type: string, format: binary, description: The same.}}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/optim_step:
    post:
      tags: [Tinker]
      operationId: tinkerOptimStep
      summary: Take a step of AdamW, and clear the gradient
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerStepRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/save_weights:
    post:
      tags: [Tinker]
      operationId: tinkerSaveState
      summary: Store the weights and the optimizer's state
      requestBody:
        required: true
        content:
          application/json:
            schema: {allOf: [{$ref: "#/components/schemas/TinkerSaveRequest"}], required: [path]}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/save_weights_for_sampler:
    post:
      tags: [Tinker]
      operationId: tinkerSaveForSampler
      summary: Store the weights as an adapter, or without `path` give them to a new sampling client
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerSaveRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/create_sampling_session:
    post:
      tags: [Tinker]
      operationId: tinkerCreateSampler
      summary: Create a sampling client
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerSamplerRequest"}}}
      responses:
        "200":
          description: The sampling client.
          content:
            application/json:
              schema: {type: object, required: [sampling_session_id], properties: {sampling_session_id: {type: string}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/samplers/{id}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
    get:
      tags: [Tinker]
      operationId: tinkerGetSampler
      summary: Describe a sampling client
      responses:
        "200":
          description: What it samples from.
          content:
            application/json:
              schema:
                type: object
                required: [sampler_id, base_model, model_path]
                properties: {base_model: {type: string}, model_path: {type: [string, "null"]}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/asample:
    post:
      tags: [Tinker]
      operationId: tinkerSample
      summary: Sample a group of replies to some tokens
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TinkerSampleRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerFuture"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/training_runs:
    get:
      tags: [Tinker]
      operationId: tinkerListRuns
      summary: List the training clients that live or have left a checkpoint
      parameters: [{$ref: "#/components/parameters/Offset"}, {$ref: "#/components/parameters/TinkerLimit"}]
      responses:
        "200":
          description: A page of them.
          content:
            application/json:
              schema:
                type: object
                required: [training_runs]
                properties:
                  training_runs: {type: array, items: {$ref: "#/components/schemas/TinkerRun"}}
                  cursor: {$ref: "#/components/schemas/TinkerCursor"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/training_runs/{id}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
    get:
      tags: [Tinker]
      operationId: tinkerGetRun
      summary: Describe one of those
      responses:
        "200":
          description: The run.
          content: {application/json: {schema: {$ref: "#/components/schemas/TinkerRun"}}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/training_runs/{id}/checkpoints:
    parameters:
      - {$ref: "#/components/parameters/Id"}
    get:
      tags: [Tinker]
      operationId: tinkerListRunCheckpoints
      summary: List a run's checkpoints
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints]
                properties:
                  checkpoints: {type: array, items: {$ref: "#/components/schemas/TinkerCheckpoint"}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/training_runs/{id}/checkpoints/{kind}/{name}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: kind, in: path, required: true, schema: {type: string, enum: [weights, sampler_weights]}}
      - {$ref: "#/components/parameters/Name"}
    delete:
      tags: [Tinker]
      operationId: tinkerDeleteCheckpoint
      summary: Delete a checkpoint
      responses:
        "200": {$ref: "#/components/responses/TinkerDone"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/training_runs/{id}/checkpoints/{kind}/{name}/ttl:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: kind, in: path, required: true, schema: {type: string, enum: [weights, sampler_weights]}}
      - {$ref: "#/components/parameters/Name"}
    put:
      tags: [Tinker]
      operationId: tinkerSetTtl
      summary: Set when a checkpoint is deleted
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, properties: {ttl_seconds: {type: integer, minimum: 1, description: Absent for never.}}}
      responses:
        "200": {$ref: "#/components/responses/TinkerDone"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/checkpoints:
    get:
      tags: [Tinker]
      operationId: tinkerListCheckpoints
      summary: List all checkpoints
      parameters: [{$ref: "#/components/parameters/Offset"}, {$ref: "#/components/parameters/TinkerLimit"}]
      responses:
        "200":
          description: A page of them, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints]
                properties:
                  checkpoints: {type: array, items: {$ref: "#/components/schemas/TinkerCheckpoint"}}
                  cursor: {$ref: "#/components/schemas/TinkerCursor"}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}
  /api/v1/weights_info:
    post:
      tags: [Tinker]
      operationId: tinkerWeightsInfo
      summary: Describe a checkpoint
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [tinker_path], properties: {tinker_path: {type: string}}}
      responses:
        "200":
          description: What a training client needs to go on from it.
          content:
            application/json:
              schema:
                type: object
                required: [base_model, is_lora, lora_rank, train_attn, train_mlp, train_unembed]
                properties: {base_model: {type: string}, lora_rank: {type: integer}}
        4XX: {$ref: "#/components/responses/OllamaError"}
        5XX: {$ref: "#/components/responses/OllamaError"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: x-api-key}

  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string, minLength: 1}}
    Name: {name: name, in: path, required: true, schema: {type: string, minLength: 1}}
    After: {name: after, in: query, description: The `last_id` of the page before., schema: {type: string}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 20}}
    OldestFirst: {name: order, in: query, schema: {type: string, enum: [asc, desc], default: asc}}
    NewestFirst: {name: order, in: query, schema: {type: string, enum: [asc, desc], default: desc}}
    Checkpoints:
      name: checkpoints
      in: query
      description: Also delete the checkpoints of the adapter's job, but for those that a stable name or a job holds.
      schema: {type: boolean, default: false}
    Priority:
      name: X-Priority
      in: header
      description: For a body that has no `priority`.
      schema: {type: integer, format: int32, default: 0}
    ServiceTier:
      name: X-Service-Tier
      in: header
      description: For clients that cannot send `service_tier`.
      schema: {$ref: "#/components/schemas/ServiceTier"}
    Model: {name: model, in: query, schema: {$ref: "#/components/schemas/ModelName"}}
    Offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    TinkerLimit: {name: limit, in: query, schema: {type: integer, minimum: 0, default: 20}}

  requestBodies:
    TrainOut:
      required: true
      content:
        application/json:
          schema: {type: object, required: [out], properties: {out: {type: string, description: The running job's.}}}
          example: {out: lighthouse.gguf}

  responses:
    Settings:
      description: The settings as they are now.
      content:
        application/json:
          schema:
            type: object
            required: [object, max_slowdown_ppm]
            properties: {object: {const: settings}, max_slowdown_ppm: {type: integer}}
    Error:
      description: >-
        400 for bad input, 401 for the key, 403 for the host or origin, 404 for an unknown name, 413 or 431 for size,
        429 while busy or while memory is in use, 500 for the server's own failure,
        and 503 while it stops.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message, type, param, code]
                properties:
                  message: {type: string}
                  type:
                    type: string
                    enum:
                      [invalid_request_error, authentication_error, permission_error, rate_limit_error, server_error]
                  param: {type: [string, "null"], description: The path of the field at fault.}
                  code: {type: [string, "null"], description: Such as `context_length_exceeded` or `model_not_found`.}
    MessagesError:
      description: The statuses of the other routes, in the form that Anthropic's clients read.
      content:
        application/json:
          schema:
            type: object
            required: [type, error]
            properties:
              type: {const: error}
              error:
                type: object
                required: [message, type]
                properties:
                  message: {type: string}
                  type:
                    type: string
                    enum: [invalid_request_error, authentication_error, permission_error, not_found_error,
                      request_too_large, rate_limit_error, api_error]
    OllamaError:
      description: The statuses of the other routes, in the form that Ollama's and Tinker's clients read.
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
    TinkerDone:
      description: It is done.
      content: {application/json: {schema: {type: object}}}
    TinkerFuture:
      description: It is queued, and `retrieve_future` gives its answer. The same request sent twice counts once.
      content:
        application/json:
          schema:
            type: object
            required: [request_id]
            properties:
              request_id: {type: string}
              model_id: {type: string}
              sample_sequence_ids: {type: array, items: {type: string}}
    Deleted:
      description: It is gone.
      content:
        application/json:
          schema:
            type: object
            required: [id, object, deleted]
            properties:
              id: {type: string}
              object:
                type: string
                enum: [file, response, chat.completion.deleted, chat.conversation.deleted]
              deleted: {const: true}
    DeletedAdapter:
      description: It is gone.
      content:
        application/json:
          schema:
            allOf: [{$ref: "#/components/schemas/DeletedCheckpoints"}]
            required: [id, object, deleted]
            properties:
              id: {type: string, description: "The adapter's full name, or the stable name."}
              object: {type: string, enum: [adapter, model]}
              deleted: {const: true}
    NewFile:
      description: The new file's object.
      content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}
      links:
        get: {operationId: getFile, parameters: {id: "$response.body#/id"}}
        download: {operationId: downloadFile, parameters: {id: "$response.body#/id"}}
        delete: {operationId: deleteFile, parameters: {id: "$response.body#/id"}}
        train: {operationId: createJob, requestBody: {training_file: "$response.body#/id"}}
        evaluate: {operationId: evaluate, requestBody: {file: "$response.body#/id", models: [""]}}
    Batch:
      description: The batch.
      content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
    Job:
      description: The job.
      content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
    StableName:
      description: The stable name, after the move.
      content: {application/json: {schema: {$ref: "#/components/schemas/StableName"}}}
    StoredTurn:
      description: The turn.
      content: {application/json: {schema: {$ref: "#/components/schemas/StoredTurn"}}}
    Replica:
      description: The base's name, and the server's version.
      content:
        application/json:
          schema:
            type: object
            required: [served_model_name, version, is_generation]
            properties: {served_model_name: {type: string}, version: {type: string}, is_generation: {const: true}}
    TrainPaused:
      description: Whether it is paused now.
      content:
        application/json:
          schema:
            type: object
            required: [ok, pause_requested, paused]
            properties: {ok: {const: true}, pause_requested: {type: boolean}, paused: {type: boolean}}

  schemas:
    # Lists

    List:
      type: object
      required: [object, data, has_more]
      properties: {object: {const: list}, data: {type: array}, has_more: {type: boolean}}
    Page:
      allOf: [{$ref: "#/components/schemas/List"}]
      required: [first_id, last_id]
      properties: {first_id: {type: [string, "null"]}, last_id: {type: [string, "null"]}}

    # What the dialects share

    ModelName:
      type: string
      description: >-
        A model, an alias, an adapter or a stable name. An empty or absent name is the first base. An adapter's bare
        name prefers the first base, and `BASE/NAME` chooses. `:flex` after a name makes the request flex.
    ServiceTier:
      type: string
      description: "`flex` runs in the background, under the slowdown bound. Any other is the usual tier."
    TurnFields:
      description: Sampling that is left out is the model's own, which /props shows.
      type: object
      properties:
        model: {$ref: "#/components/schemas/ModelName"}
        stream: {type: boolean, default: false}
        store:
          type: boolean
          description: True keeps the turn on disk, where a response outlives a restart. On /v1/responses, false also keeps it out of memory.
        metadata: {$ref: "#/components/schemas/TurnMetadata"}
        priority: {type: integer, format: int32, default: 0, description: Lower goes first.}
        service_tier: {$ref: "#/components/schemas/ServiceTier"}
        max_tokens: {$ref: "#/components/schemas/MaxTokens"}
        max_completion_tokens: {$ref: "#/components/schemas/MaxTokens"}
        max_output_tokens: {$ref: "#/components/schemas/MaxTokens"}
        stop: {$ref: "#/components/schemas/Stops"}
        stop_sequences: {$ref: "#/components/schemas/Stops"}
        ignore_eos: {type: boolean, default: false}
        temperature: {type: number, minimum: 0, maximum: 100}
        top_k: {type: integer, format: int32, minimum: -1, description: 0 and -1 turn it off.}
        top_p: {type: number, minimum: 0, maximum: 1}
        min_p: {type: number, minimum: 0, maximum: 1}
        presence_penalty: {type: number, minimum: -2, maximum: 2, default: 0}
        frequency_penalty: {type: number, minimum: -2, maximum: 2, default: 0}
        repeat_penalty: {type: number, minimum: 0.01, maximum: 100}
        repetition_penalty: {type: number, minimum: 0.01, maximum: 100, description: Read without `repeat_penalty`.}
        logit_bias:
          type: [object, array]
          description: By token id, or in pairs of an id and a bias. -100 bans the token, and so does false in a pair.
          items: {type: array, minItems: 2, maxItems: 2}
          propertyNames: {pattern: "^[0-9]+$"}
          additionalProperties: {type: number, minimum: -100, maximum: 100}
        seed: {type: integer, format: int64, default: -1, description: With -1 it is random.}
        cache_prompt: {type: boolean, default: true}
        lora: {$ref: "#/components/schemas/LoraScales"}
    MaxTokens:
      type: integer
      format: int32
      minimum: -1
      description: >-
        With -1 the reply may fill the context. That is the default, but for 16 on /v1/completions.
        `max_output_tokens` overrides `max_completion_tokens`, which overrides `max_tokens`.
    Stops:
      description: Each is at most 4 KiB. `stop_sequences` overrides `stop`.
      type: [string, array]
      maxLength: 4096
      maxItems: 64
      items: {type: string, maxLength: 4096}
    LoraScales:
      type: array
      description: For the adapters of /lora-adapters. Those that are left out get 0.
      items:
        type: object
        required: [id]
        properties:
          id: {type: integer, format: int32, minimum: 0}
          scale: {type: number, minimum: -100, maximum: 100, default: 0}
    Tokens: {type: array, items: {type: integer, minimum: 0}, description: Ids within the model's vocabulary.}
    Role: {type: string, enum: [system, developer, user, assistant, tool], description: "`developer` is `system`."}
    Text:
      description: A string, or parts that are joined by line breaks.
      type: [string, array]
      items: {$ref: "#/components/schemas/TextPart"}
    Content:
      description: The same, and in a user's message or a tool's result also images, for a model with a vision tower.
      type: [string, array]
      items: {anyOf: [{$ref: "#/components/schemas/TextPart"}, {$ref: "#/components/schemas/ImagePart"}]}
    ImagePart:
      description: >-
        A PNG, JPEG, WebP or GIF file, as a data URL, in base64 or by an uploaded file's id. Any other URL is refused.
        Every dialect takes each of these forms.
      type: object
      required: [type]
      properties:
        type: {type: string, enum: [image_url, input_image, image, file]}
        image_url: {type: [string, object], properties: {url: {type: string}}}
        file_id: {type: string}
        file: {type: object, properties: {file_id: {type: string}, file_data: {type: string}}}
        source: {type: object, properties: {data: {type: string}, file_id: {type: string}}}
    ImageList:
      description: Images in base64, as Ollama has them, which go before the text. Or as a stored message has them.
      type: array
      maxItems: 256
      items:
        type: [string, object]
        properties:
          url: {type: string, description: A data URL or a file's id.}
          at: {type: integer, minimum: 0, description: Its place in the text's bytes.}
    TextPart:
      anyOf:
        - type: object
          required: [text]
          properties: {type: {type: string, pattern: "^(.*_)?text$", default: text}, text: {type: string}}
        - {type: object, required: [type, refusal], properties: {type: {const: refusal}, refusal: {type: string}}}
    TemplateVariables: {type: object, description: "More variables for the chat template, such as `enable_thinking`."}
    Effort: {type: string, description: "Passed to the template. `none` and `minimal` turn thinking off."}
    ToolName:
      type: object
      required: [name]
      properties:
        name: {type: string, pattern: '^[^"\\<>\[\]{}\n]+$'}
        namespace: {type: string, description: The model sees it before the name and a dot.}
    Function:
      allOf: [{$ref: "#/components/schemas/ToolName"}]
      properties:
        description: {type: string}
        parameters: {type: object, description: A JSON schema.}
        strict: {type: boolean, default: false, description: "If any tool is strict, a grammar enforces every call."}
    CustomTool:
      description: A tool that takes free text.
      allOf: [{$ref: "#/components/schemas/ToolName"}]
      properties:
        description: {type: string}
        format:
          description: A grammar, which is shown to the model and not enforced.
          type: object
          properties:
            definition: {type: string}
            grammar: {type: object, properties: {definition: {type: string}}}
    FunctionCall:
      allOf: [{$ref: "#/components/schemas/ToolName"}]
      properties: {arguments: {description: "JSON, or its text."}}
    ToolChoiceFields:
      type: object
      properties:
        parallel_tool_calls: {type: boolean, default: true}
        tool_choice:
          default: auto
          anyOf:
            - {$ref: "#/components/schemas/ToolMode"}
            - {$ref: "#/components/schemas/ChosenTool"}
            - allOf: [{$ref: "#/components/schemas/AllowedTools"}]
              required: [type]
              properties: {type: {const: allowed_tools}, allowed_tools: {$ref: "#/components/schemas/AllowedTools"}}
    ToolMode: {type: string, enum: [none, auto, required], default: auto}
    ChosenTool:
      description: The name is beside `type`, or under the key that `type` spells.
      type: object
      required: [type]
      properties:
        type: {type: string, enum: [function, custom]}
        name: {type: string}
        namespace: {type: string}
        function: {$ref: "#/components/schemas/ToolName"}
        custom: {$ref: "#/components/schemas/ToolName"}
    AllowedTools:
      type: object
      properties:
        mode: {$ref: "#/components/schemas/ToolMode"}
        tools:
          type: array
          description: Entries that name no tool are passed over.
          items:
            anyOf:
              - {$ref: "#/components/schemas/ChosenTool"}
              - {type: object, required: [type], properties: {type: {type: string}}}
    Format:
      description: The type `json_schema` needs a `schema`, beside `type` or under the key that `type` spells.
      type: object
      properties:
        type: {type: string, enum: [text, json_object, json_schema], default: text}
        schema: {type: object}
        json_schema: {type: object, required: [schema], properties: {schema: {type: object}}}
        json_object: {type: object, properties: {schema: {type: object}}}
    ChoiceFields:
      description: What the two completions routes share.
      allOf: [{$ref: "#/components/schemas/TurnFields"}]
      properties:
        "n": {type: integer, minimum: 1, maximum: 128, default: 1, description: Choice `i` has the seed plus `i`.}
        stream_options: {type: object, properties: {include_usage: {type: boolean, default: false}}}
        response_format: {$ref: "#/components/schemas/Format"}
        json_schema: {type: object, description: Overrides `response_format`.}
        grammar: {type: string, description: GBNF. It cannot go with a schema.}
    TurnFigures:
      type: object
      required: [timings, giveway]
      properties:
        timings:
          type: object
          required: [cache_n, prompt_n, prompt_ms, prompt_per_token_ms, prompt_per_second, predicted_n, predicted_ms,
            predicted_per_token_ms, predicted_per_second, draft_n, draft_n_accepted]
          properties:
            cache_n: {type: integer}
            prompt_n: {type: integer, description: Leaves out cached tokens.}
            prompt_ms: {type: number}
            prompt_per_token_ms: {type: [number, "null"]}
            prompt_per_second: {type: [number, "null"]}
            predicted_n: {type: integer}
            predicted_ms: {type: number}
            predicted_per_token_ms: {type: [number, "null"]}
            predicted_per_second: {type: [number, "null"]}
            draft_n: {type: integer, description: Drafted tokens that were verified.}
            draft_n_accepted: {type: integer}
        giveway: {$ref: "#/components/schemas/Receipt"}
    Receipt:
      type: object
      required: [queued_ms, boundaries_missed, gave_way, gave_way_ms, lost_to_training_ms, slowdown_ppm]
      properties:
        queued_ms: {type: number, description: From its arrival to its first slice.}
        boundaries_missed: {type: integer, description: Slices of lower-ranked work before its first token.}
        gave_way: {type: integer, description: How often its read stood aside.}
        gave_way_ms: {type: number}
        lost_to_training_ms: {type: number}
        slowdown_ppm: {type: integer, description: 1 - time without training / time with it.}
    FinishReason: {type: string, enum: [stop, length, tool_calls]}
    TokenCounts:
      type: object
      required: [prompt_tokens, completion_tokens, total_tokens]
      properties: {prompt_tokens: {type: integer}, completion_tokens: {type: integer}, total_tokens: {type: integer}}
    CachedTokens: {type: object, required: [cached_tokens], properties: {cached_tokens: {type: integer}}}
    ReasoningTokens: {type: object, required: [reasoning_tokens], properties: {reasoning_tokens: {type: integer}}}
    CompletionEnvelope:
      allOf: [{$ref: "#/components/schemas/TurnFigures"}]
      required: [id, created, model, system_fingerprint, usage]
      properties:
        id: {type: string}
        created: {type: integer}
        model: {type: string, description: "The base, or the id of the adapter that answered."}
        system_fingerprint: {type: string}
        service_tier: {const: flex, description: Only if it was.}
        usage:
          allOf: [{$ref: "#/components/schemas/TokenCounts"}]
          required: [prompt_tokens_details, completion_tokens_details]
          properties:
            prompt_tokens_details: {$ref: "#/components/schemas/CachedTokens"}
            completion_tokens_details: {$ref: "#/components/schemas/ReasoningTokens"}

    # /v1/chat/completions

    ChatRequest:
      allOf:
        - {$ref: "#/components/schemas/ChatConversation"}
        - {$ref: "#/components/schemas/ChoiceFields"}
        - {$ref: "#/components/schemas/ToolChoiceFields"}
      required: [messages]
      properties:
        logprobs: {type: boolean, description: "By default, whether `top_logprobs` is above 0."}
        top_logprobs: {type: integer, minimum: 0, maximum: 20, default: 0}
        functions: {type: array, maxItems: 0, description: Refused. Send them as `tools`.}
    ChatConversation:
      type: object
      properties:
        messages: {type: array, minItems: 1, maxItems: 16384, items: {$ref: "#/components/schemas/ChatMessage"}}
        tools: {type: array, maxItems: 1024, items: {$ref: "#/components/schemas/ChatTool"}}
        continue_final_message:
          {type: boolean, default: false, description: "Goes on from the last message, which must be the assistant's."}
        reasoning_effort: {$ref: "#/components/schemas/Effort"}
        chat_template_kwargs: {$ref: "#/components/schemas/TemplateVariables"}
    ChatMessage:
      type: object
      required: [role]
      properties:
        role: {$ref: "#/components/schemas/Role"}
        content: {$ref: "#/components/schemas/Content"}
        images: {$ref: "#/components/schemas/ImageList"}
        name: {type: string}
        reasoning_content: {type: string}
        tool_call_id: {type: string}
        tool_calls:
          type: array
          items:
            anyOf:
              - type: object
                required: [function]
                properties:
                  id: {type: string}
                  type: {type: string, default: function}
                  function: {$ref: "#/components/schemas/FunctionCall"}
              - type: object
                required: [type, custom]
                properties:
                  id: {type: string}
                  type: {const: custom}
                  custom: {type: object, required: [name], properties: {name: {type: string}, input: {type: string}}}
        weight: {type: integer, enum: [0, 1], default: 1, description: "In a training row, 0 makes it only context."}
        train: {type: boolean, default: true, description: False is the same as a `weight` of 0.}
    ChatTool:
      anyOf:
        - type: object
          required: [function]
          properties: {type: {const: function}, function: {$ref: "#/components/schemas/Function"}}
        - {allOf: [{$ref: "#/components/schemas/Function"}], properties: {type: {const: function}}}
        - type: object
          required: [type, custom]
          properties: {type: {const: custom}, custom: {$ref: "#/components/schemas/CustomTool"}}
    ChatCompletion:
      allOf: [{$ref: "#/components/schemas/CompletionEnvelope"}]
      required: [object, choices]
      properties:
        object: {const: chat.completion}
        choices:
          type: array
          items:
            type: object
            required: [index, finish_reason, message, logprobs]
            properties:
              index: {type: integer}
              finish_reason: {$ref: "#/components/schemas/FinishReason"}
              message:
                type: object
                required: [role, content, refusal]
                properties:
                  role: {const: assistant}
                  content: {type: [string, "null"], description: Null if there are calls and no text.}
                  refusal: {type: "null"}
                  reasoning_content: {type: string}
                  tool_calls: {type: array, items: {$ref: "#/components/schemas/ToolCall"}}
              logprobs:
                type: [object, "null"]
                required: [refusal, content]
                properties:
                  refusal: {type: "null"}
                  content:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/TokenScore"}]
                      required: [top_logprobs]
                      properties: {top_logprobs: {type: array, items: {$ref: "#/components/schemas/TokenScore"}}}
    ToolCall:
      description: It has the key that its `type` spells.
      type: object
      required: [id, type]
      properties:
        id: {type: string}
        type: {type: string, enum: [function, custom]}
        function:
          {type: object, required: [name, arguments], properties: {name: {type: string}, arguments: {type: string}}}
        custom: {type: object, required: [name, input], properties: {name: {type: string}, input: {type: string}}}
    TokenScore:
      type: object
      required: [token, logprob, bytes]
      properties:
        token: {type: string}
        logprob: {type: number, description: "The model's own, before any penalty, bias or grammar."}
        bytes: {type: array, items: {type: integer}}

    # /v1/completions

    CompletionRequest:
      allOf: [{$ref: "#/components/schemas/ChoiceFields"}]
      required: [prompt]
      properties:
        prompt:
          description: One prompt or several. Control tokens that a text spells count. Prompts times `n` is at most 128.
          anyOf:
            - {$ref: "#/components/schemas/Prompt"}
            - {type: array, minItems: 1, maxItems: 128, items: {$ref: "#/components/schemas/Prompt"}}
        echo: {type: boolean, default: false, description: "Repeats the prompt, and with `logprobs` scores it."}
        logprobs: {type: integer, minimum: 0, maximum: 20, description: How many of the likeliest tokens to score too.}
        suffix: {type: string, description: "Fills in between the prompt and this, if the model has the tokens for it."}
    Prompt: {anyOf: [{type: string}, {allOf: [{$ref: "#/components/schemas/Tokens"}], minItems: 1}]}
    Completion:
      allOf: [{$ref: "#/components/schemas/CompletionEnvelope"}]
      required: [object, choices]
      properties:
        object: {const: text_completion}
        choices:
          type: array
          items:
            type: object
            required: [index, finish_reason, text, logprobs]
            properties:
              index: {type: integer}
              finish_reason: {$ref: "#/components/schemas/FinishReason"}
              text: {type: string}
              logprobs:
                description: The first token of an echoed prompt has null for its scores.
                type: [object, "null"]
                required: [tokens, token_logprobs, top_logprobs, text_offset]
                properties:
                  tokens: {type: array, items: {type: string}}
                  token_logprobs: {type: array, items: {type: [number, "null"]}}
                  top_logprobs: {type: array, items: {type: [object, "null"], additionalProperties: {type: number}}}
                  text_offset: {type: array, items: {type: integer}, description: In characters.}

    # /v1/responses

    ResponseRequest:
      description: It needs at least one of `input`, `instructions` and `previous_response_id`.
      allOf: [{$ref: "#/components/schemas/TurnFields"}, {$ref: "#/components/schemas/ToolChoiceFields"}]
      anyOf: [{required: [input]}, {required: [instructions]}, {required: [previous_response_id]}]
      properties:
        input: {type: [string, array], maxItems: 16384, items: {$ref: "#/components/schemas/InputItem"}}
        instructions: {$ref: "#/components/schemas/Text"}
        previous_response_id: {type: string}
        tools: {$ref: "#/components/schemas/ResponseTools"}
        text: {type: object, properties: {format: {$ref: "#/components/schemas/Format"}}}
        reasoning: {type: object, properties: {effort: {$ref: "#/components/schemas/Effort"}}}
        chat_template_kwargs: {$ref: "#/components/schemas/TemplateVariables"}
        background: {type: boolean, const: false, description: True is refused. Use `stream`.}
        conversation: {type: "null", description: Refused. Use `previous_response_id`.}
        prompt: {type: "null", description: Refused. Use `instructions`.}
    InputItem:
      anyOf:
        - type: object
          required: [role]
          properties:
            type: {const: message}
            role: {$ref: "#/components/schemas/Role"}
            content: {$ref: "#/components/schemas/Content"}
        - type: object
          required: [type]
          properties:
            type: {const: reasoning}
            content: {type: array, items: {$ref: "#/components/schemas/TextPart"}}
            summary: {$ref: "#/components/schemas/Text"}
        - allOf: [{$ref: "#/components/schemas/FunctionCall"}]
          required: [type, call_id]
          properties: {type: {const: function_call}, call_id: {type: string}}
        - allOf: [{$ref: "#/components/schemas/ToolName"}]
          required: [type, call_id]
          properties: {type: {const: custom_tool_call}, call_id: {type: string}, input: {type: string}}
        - type: object
          required: [type, call_id]
          properties:
            type: {type: string, enum: [function_call_output, custom_tool_call_output]}
            call_id: {type: string}
            output: {$ref: "#/components/schemas/Content"}
        - description: An item of a recent response's output.
          type: object
          required: [id]
          properties: {type: {const: item_reference}, id: {type: string}}
        - description: A hosted tool's call, which is left out.
          type: object
          required: [type]
          properties: {type: {type: string, pattern: "_call$", not: {enum: [function_call, custom_tool_call]}}}
    ResponseTools:
      type: array
      maxItems: 1024
      items:
        anyOf:
          - {allOf: [{$ref: "#/components/schemas/Function"}], properties: {type: {const: function}}}
          - {allOf: [{$ref: "#/components/schemas/CustomTool"}], required: [type], properties: {type: {const: custom}}}
          - type: object
            required: [type, name]
            properties:
              type: {const: namespace}
              name: {type: string}
              tools: {$ref: "#/components/schemas/ResponseTools"}
          - description: A hosted tool, which is left out.
            type: object
            required: [type]
            properties: {type: {type: string, not: {enum: [function, custom, namespace]}}}
    Response:
      description: The fields from `instructions` on repeat the request's.
      allOf: [{$ref: "#/components/schemas/TurnFigures"}]
      required: [id, object, created_at, status, error, incomplete_details, model, output, usage, truncation,
        instructions, store, max_output_tokens, metadata, parallel_tool_calls, previous_response_id, reasoning,
        temperature, top_p, text, tool_choice, tools]
      properties:
        id: {type: string}
        object: {const: response}
        created_at: {type: integer}
        status: {type: string, enum: [completed, incomplete, cancelled], description: Cancelled if its client left.}
        error: {type: "null", description: Only a stream's `response.failed` fills it.}
        incomplete_details:
          {type: [object, "null"], required: [reason], properties: {reason: {const: max_output_tokens}}}
        model: {type: string}
        output: {type: array, items: {$ref: "#/components/schemas/OutputItem"}}
        usage:
          type: object
          required: [input_tokens, input_tokens_details, output_tokens, output_tokens_details, total_tokens]
          properties:
            input_tokens: {type: integer}
            input_tokens_details:
              allOf: [{$ref: "#/components/schemas/CachedTokens"}]
              required: [cache_write_tokens]
              properties: {cache_write_tokens: {const: 0}}
            output_tokens: {type: integer}
            output_tokens_details: {$ref: "#/components/schemas/ReasoningTokens"}
            total_tokens: {type: integer}
        truncation: {const: disabled}
        instructions: {type: [string, array, "null"]}
        store: {type: boolean}
        max_output_tokens: {type: [integer, "null"]}
        metadata: {description: "As it was sent, or an empty object. Its type is checked only if the turn is stored."}
        parallel_tool_calls: {type: boolean}
        previous_response_id: {type: [string, "null"]}
        reasoning: {type: [object, "null"]}
        temperature: {type: number}
        top_p: {type: number}
        text: {type: object}
        tool_choice: {type: [string, object]}
        tools: {type: array, items: {type: object}}
    OutputItem:
      type: object
      required: [id, type, status]
      properties:
        id: {type: string}
        type: {type: string}
        status: {type: string, enum: [completed, incomplete]}
      oneOf:
        - required: [role, content]
          properties:
            type: {const: message}
            role: {const: assistant}
            content:
              type: array
              items:
                type: object
                required: [type, text, annotations, logprobs]
                properties:
                  type: {const: output_text}
                  text: {type: string}
                  annotations: {type: array, maxItems: 0}
                  logprobs: {type: array, maxItems: 0}
        - required: [summary, content]
          properties:
            type: {const: reasoning}
            summary: {type: array, maxItems: 0}
            content:
              type: array
              items:
                type: object
                required: [type, text]
                properties: {type: {const: reasoning_text}, text: {type: string}}
        - required: [call_id, name, arguments]
          properties:
            type: {const: function_call}
            call_id: {type: string}
            name: {type: string}
            namespace: {type: string}
            arguments: {type: string}
        - required: [call_id, name, input]
          properties:
            type: {const: custom_tool_call}
            call_id: {type: string}
            name: {type: string}
            namespace: {type: string}
            input: {type: string}

    # /v1/messages

    MessagesRequest:
      allOf: [{$ref: "#/components/schemas/MessagesConversation"}, {$ref: "#/components/schemas/TurnFields"}]
      properties:
        tool_choice:
          type: object
          properties:
            type: {type: string, enum: [auto, any, tool, none], default: auto}
            name: {type: string, description: The type `tool` needs it.}
            disable_parallel_tool_use: {type: boolean, default: false}
        output_config: {type: object, properties: {format: {$ref: "#/components/schemas/Format"}}}
        output_format: {$ref: "#/components/schemas/Format", description: Overrides `output_config.format`.}
    MessagesConversation:
      type: object
      required: [messages]
      properties:
        messages:
          description: Neighbours of one role are one turn. A last assistant's message with no calls is continued.
          type: array
          minItems: 1
          maxItems: 16384
          items:
            type: object
            required: [role]
            properties:
              role: {$ref: "#/components/schemas/Role"}
              content: {type: [string, array], items: {$ref: "#/components/schemas/InputBlock"}}
        system: {$ref: "#/components/schemas/Text"}
        tools:
          type: array
          maxItems: 1024
          items:
            anyOf:
              - allOf: [{$ref: "#/components/schemas/ToolName"}]
                properties:
                  type: {const: custom}
                  description: {type: string}
                  input_schema: {type: object}
                  strict: {type: boolean, default: false}
              - description: One of Anthropic's own tools, which is left out.
                type: object
                required: [type]
                properties: {type: {type: string, not: {const: custom}}}
        thinking:
          type: object
          properties:
            type: {type: string, default: disabled, description: Any other turns thinking on.}
        chat_template_kwargs: {$ref: "#/components/schemas/TemplateVariables"}
    InputBlock:
      anyOf:
        - {$ref: "#/components/schemas/ImagePart"}
        - {$ref: "#/components/schemas/TextBlock"}
        - type: object
          required: [type]
          properties: {type: {type: string, enum: [thinking, redacted_thinking]}, thinking: {type: string}}
        - {$ref: "#/components/schemas/ToolUseBlock"}
        - type: object
          required: [type, tool_use_id]
          properties:
            type: {const: tool_result}
            tool_use_id: {type: string}
            is_error: {type: boolean, default: false}
            content:
              type: [string, array]
              items:
                anyOf:
                  - {$ref: "#/components/schemas/TextPart"}
                  - {$ref: "#/components/schemas/ImagePart"}
                  - {type: object, required: [tool_name], properties: {tool_name: {type: string}}}
    TextBlock: {type: object, required: [type, text], properties: {type: {const: text}, text: {type: string}}}
    ToolUseBlock:
      type: object
      required: [type, id, name]
      properties: {type: {const: tool_use}, id: {type: string}, name: {type: string}, input: {type: object}}
    MessagesReply:
      allOf: [{$ref: "#/components/schemas/TurnFigures"}]
      required: [id, type, role, model, content, stop_reason, stop_sequence, usage]
      properties:
        id: {type: string}
        type: {const: message}
        role: {const: assistant}
        model: {type: string}
        content:
          type: array
          minItems: 1
          items:
            oneOf:
              - {$ref: "#/components/schemas/TextBlock"}
              - type: object
                required: [type, thinking, signature]
                properties: {type: {const: thinking}, thinking: {type: string}, signature: {type: string}}
              - {allOf: [{$ref: "#/components/schemas/ToolUseBlock"}], required: [input]}
        stop_reason: {type: string, enum: [end_turn, max_tokens, model_context_window_exceeded, stop_sequence, tool_use]}
        stop_sequence: {type: [string, "null"]}
        usage:
          type: object
          required: [input_tokens, cache_creation_input_tokens, cache_read_input_tokens, output_tokens]
          properties:
            input_tokens: {type: integer, description: Leaves out cached tokens.}
            cache_creation_input_tokens: {const: 0}
            cache_read_input_tokens: {type: integer}
            output_tokens: {type: integer}

    # Embeddings and reranking

    VectorFields:
      type: object
      properties:
        model: {type: string, description: "By default, the first model that can do it."}
        priority: {type: integer, format: int32, default: 0, description: Lower goes first.}
        service_tier: {$ref: "#/components/schemas/ServiceTier"}
        truncate:
          type: boolean
          description: Whether an input that is too long is cut, and not refused. True by default on Ollama's routes.
    EmbeddingFields:
      allOf: [{$ref: "#/components/schemas/VectorFields"}]
      properties:
        input:
          description: One input or several, with at most 8,388,608 tokens in all.
          anyOf:
            - {$ref: "#/components/schemas/Prompt"}
            - {type: array, maxItems: 16384, items: {$ref: "#/components/schemas/Prompt"}}
        dimensions: {type: integer, minimum: 1, description: Keeps only this many of the first values.}
        prompt_name: {type: string, description: "One of the prompts in the model's files, such as `query`."}
    EmbeddingRequest:
      allOf: [{$ref: "#/components/schemas/EmbeddingFields"}]
      required: [input]
      properties: {encoding_format: {type: string, enum: [float, base64], default: float}}
    Vector: {type: array, items: {type: number}}
    VectorEnvelope:
      type: object
      required: [object, model, usage, giveway]
      properties:
        object: {const: list}
        model: {type: string}
        usage:
          type: object
          required: [prompt_tokens, total_tokens]
          properties: {prompt_tokens: {type: integer}, total_tokens: {type: integer}}
        giveway: {$ref: "#/components/schemas/Receipt"}
    Embeddings:
      allOf: [{$ref: "#/components/schemas/VectorEnvelope"}]
      required: [data]
      properties:
        data:
          type: array
          items:
            type: object
            required: [object, index, embedding]
            properties:
              object: {const: embedding}
              index: {type: integer}
              embedding: {type: [array, string], items: {type: number}, description: Base64 is of little-endian f32.}
    RerankRequest:
      allOf: [{$ref: "#/components/schemas/VectorFields"}]
      required: [query, documents]
      properties:
        query: {type: string}
        documents:
          type: array
          minItems: 1
          maxItems: 16384
          items: {type: [string, object], required: [text], properties: {text: {type: string}}}
        top_n: {type: integer, format: int32, minimum: 1, description: "By default, all."}
        return_documents: {type: boolean, default: false}
        instruction: {type: string, description: "For Qwen3's rerankers: what makes a document a good one."}
    Ranking:
      allOf: [{$ref: "#/components/schemas/VectorEnvelope"}]
      required: [results]
      properties:
        results:
          type: array
          items:
            type: object
            required: [index, relevance_score, logit]
            properties:
              index: {type: integer, description: The document's place in the request.}
              relevance_score: {type: number, minimum: 0, maximum: 1, description: The sigmoid of `logit`.}
              logit: {type: number}
              document: {type: object, required: [text], properties: {text: {type: string}}}

    # Batches

    BatchEndpoint: {type: string, enum: [/v1/chat/completions, /v1/completions, /v1/responses, /v1/embeddings]}
    BatchRequest:
      type: object
      required: [input_file_id, endpoint]
      properties:
        input_file_id: {type: string, description: "JSONL, whose rows have `custom_id` and `body`."}
        endpoint: {$ref: "#/components/schemas/BatchEndpoint"}
        completion_window: {const: 24h, description: It has no effect. A batch never expires.}
        metadata: {type: object, description: At most 64 KiB.}
    Batch:
      description: Each status after the first has a time too, such as `completed_at`, which is null until then.
      type: object
      required: [id, object, endpoint, input_file_id, completion_window, status, output_file_id, error_file_id, errors,
        request_counts, usage, metadata, created_at]
      properties:
        id: {type: string}
        object: {const: batch}
        endpoint: {$ref: "#/components/schemas/BatchEndpoint"}
        input_file_id: {type: string}
        completion_window: {const: 24h}
        status: {type: string, enum: [validating, in_progress, finalizing, completed, failed, cancelling, cancelled]}
        output_file_id: {type: [string, "null"], description: "The answers, in the order of the rows."}
        error_file_id: {type: [string, "null"], description: The rows that failed.}
        errors:
          description: Why the whole batch failed.
          type: [object, "null"]
          required: [data]
          properties:
            data:
              type: array
              items: {type: object, required: [code, message], properties: {message: {type: string}}}
        request_counts:
          type: object
          required: [total, completed, failed]
          additionalProperties: {type: integer}
        usage:
          type: object
          required: [input_tokens, input_tokens_details, output_tokens, total_tokens]
          properties:
            input_tokens: {type: integer}
            input_tokens_details: {$ref: "#/components/schemas/CachedTokens"}
            output_tokens: {type: integer}
            total_tokens: {type: integer}
        metadata: {type: [object, "null"]}
        created_at: {type: integer}
        giveway:
          type: object
          properties:
            models:
              description: What each name in its rows meant when it began. It waits while a server lacks one of them.
              type: object
              additionalProperties: {type: string}
    BatchPage:
      allOf: [{$ref: "#/components/schemas/Page"}]
      properties: {data: {items: {$ref: "#/components/schemas/Batch"}}}

    # llama-server's turns

    NativeFields:
      allOf: [{$ref: "#/components/schemas/TurnFields"}]
      properties:
        n_predict: {type: integer, format: int32, minimum: -2, default: -1, description: Below 0 it sets no limit.}
        n_probs: {type: integer, minimum: 0, maximum: 20, default: 0}
        return_tokens: {type: boolean, default: false}
        json_schema: {type: object}
        grammar: {type: string, description: GBNF. It cannot go with a schema.}
    NativeRequest:
      allOf: [{$ref: "#/components/schemas/NativeFields"}]
      required: [prompt]
      properties:
        prompt:
          description: One prompt. An array's texts and tokens are joined.
          type: [string, array]
          items: {type: [string, integer, array], items: {type: integer}}
    InfillRequest:
      allOf: [{$ref: "#/components/schemas/NativeFields"}]
      required: [input_prefix, input_suffix]
      properties:
        input_prefix: {type: string}
        prompt: {type: string, description: It follows `input_prefix`.}
        input_suffix: {type: string}
        input_extra:
          description: Other files of the project, which go before this one.
          type: array
          items: {type: object, required: [text], properties: {filename: {type: string}, text: {type: string}}}
    NativeCompletion:
      allOf: [{$ref: "#/components/schemas/TurnFigures"}]
      required: [content, tokens, stop, model, stop_type, stopping_word, truncated, tokens_evaluated, tokens_predicted,
        tokens_cached]
      properties:
        content: {type: string}
        tokens: {$ref: "#/components/schemas/Tokens", description: Empty without `return_tokens`.}
        stop: {const: true}
        model: {type: string}
        stop_type: {type: string, enum: [eos, limit, word]}
        stopping_word: {type: string}
        truncated: {const: false}
        tokens_evaluated: {type: integer}
        tokens_predicted: {type: integer}
        tokens_cached: {type: integer}
        completion_probabilities: {type: array, items: {$ref: "#/components/schemas/TokenScore"}}
    TokenizerInfo:
      type: object
      required: [bos_token, eos_token, pad_token, add_bos_token, model_max_length, chat_template]
      properties:
        bos_token: {type: [string, "null"]}
        eos_token: {type: [string, "null"]}
        pad_token: {type: "null"}
        add_bos_token: {type: boolean}
        model_max_length: {type: integer}
        chat_template: {type: [string, "null"]}

    # Ollama

    OllamaTurnFields:
      type: object
      properties:
        model: {$ref: "#/components/schemas/ModelName"}
        stream: {type: boolean, default: true}
        format: {anyOf: [{type: string, enum: ["", json]}, {type: object, description: A JSON schema.}]}
        think: {type: [boolean, string], description: A string is an effort.}
        keep_alive: {$ref: "#/components/schemas/KeepAlive"}
        logprobs: {type: boolean, default: false}
        top_logprobs: {type: integer, minimum: 0, maximum: 20, default: 0}
        priority: {type: integer, format: int32, default: 0, description: Lower goes first.}
        service_tier: {$ref: "#/components/schemas/ServiceTier"}
        options:
          description: >-
            Sampling, `stop` and `seed`, as on the other routes. Those that say how to load a model, such as `num_ctx`,
            have no effect.
          type: object
          properties:
            num_predict: {type: integer, format: int32, minimum: -2, description: Below 1 it sets no limit.}
    OllamaCall:
      type: object
      required: [function]
      properties: {id: {type: string}, function: {$ref: "#/components/schemas/FunctionCall"}}
    OllamaMessage:
      type: object
      required: [role]
      properties:
        role: {$ref: "#/components/schemas/Role"}
        content: {$ref: "#/components/schemas/Content"}
        thinking: {type: string}
        tool_calls: {type: array, items: {$ref: "#/components/schemas/OllamaCall"}}
        tool_name: {type: string}
        tool_call_id: {type: string}
        images: {$ref: "#/components/schemas/ImageList"}
    OllamaChatRequest:
      description: With no messages it loads the model, or with a `keep_alive` of 0 unloads it.
      allOf: [{$ref: "#/components/schemas/OllamaTurnFields"}]
      properties:
        messages: {type: array, maxItems: 16384, items: {$ref: "#/components/schemas/OllamaMessage"}}
        tools: {type: array, maxItems: 1024, items: {$ref: "#/components/schemas/ChatTool"}}
    OllamaGenerateRequest:
      description: With no prompt it loads the model, or with a `keep_alive` of 0 unloads it.
      allOf: [{$ref: "#/components/schemas/OllamaTurnFields"}]
      properties:
        prompt: {type: string}
        suffix: {type: string, description: Fills in between `prompt` and this.}
        system: {type: string}
        raw: {type: boolean, default: false, description: The prompt goes through no template.}
        context: {$ref: "#/components/schemas/Tokens", description: "An earlier reply's, to go on from it."}
        template: {type: string, maxLength: 0, description: Refused. Send the whole prompt with `raw`.}
        images: {$ref: "#/components/schemas/ImageList"}
    OllamaReply:
      description: A chat has `message`, and the other route `response`. Durations are in nanoseconds.
      type: object
      required: [model, created_at, done, done_reason]
      properties:
        model: {type: string, description: As it was asked for.}
        created_at: {type: string, format: date-time}
        message: {$ref: "#/components/schemas/OllamaMessage"}
        response: {type: string}
        thinking: {type: string}
        logprobs: {type: array, items: {$ref: "#/components/schemas/TokenScore"}}
        context: {$ref: "#/components/schemas/Tokens"}
        done: {const: true}
        done_reason: {type: string, enum: [stop, length, load, unload]}
        total_duration: {type: integer}
        load_duration: {const: 0, description: A load ends before the turn begins.}
        prompt_eval_count: {type: integer}
        prompt_eval_duration: {type: integer}
        eval_count: {type: integer}
        eval_duration: {type: integer}
        giveway: {$ref: "#/components/schemas/Receipt"}
    OllamaEmbedRequest:
      description: With no input it only loads the model.
      allOf: [{$ref: "#/components/schemas/EmbeddingFields"}]
      properties: {keep_alive: {$ref: "#/components/schemas/KeepAlive"}}
    OllamaEmbeddings:
      type: object
      required: [model, embeddings]
      properties:
        model: {type: string}
        embeddings: {type: array, items: {$ref: "#/components/schemas/Vector"}}
        total_duration: {type: integer, description: In nanoseconds.}
        prompt_eval_count: {type: integer}
    OllamaEmbedOneRequest:
      allOf: [{$ref: "#/components/schemas/VectorFields"}]
      properties: {prompt: {type: string}, keep_alive: {$ref: "#/components/schemas/KeepAlive"}}
    OllamaEmbedding:
      {type: object, required: [embedding], properties: {embedding: {$ref: "#/components/schemas/Vector"}}}
    OllamaName:
      type: object
      anyOf: [{required: [model]}, {required: [name]}]
      properties: {model: {type: string}, name: {type: string, description: Older clients' word for `model`.}}
    OllamaDetails:
      type: object
      required: [format, family, families, parameter_size, quantization_level]
      properties:
        format: {type: string, enum: [gguf, safetensors]}
        family: {type: string}
        families: {type: array, items: {type: string}}
        parameter_size: {type: string}
        quantization_level: {type: string}
    OllamaModels:
      type: object
      required: [models]
      properties:
        models:
          type: array
          items:
            description: /api/tags has `modified_at`, and /api/ps the three after it.
            type: object
            required: [name, model, size, digest, details]
            properties:
              name: {type: string}
              model: {type: string}
              size: {type: integer, description: "Its files' bytes, or in /api/ps its memory."}
              digest: {type: string, description: It tells entries apart. It is no checksum of the files.}
              details: {$ref: "#/components/schemas/OllamaDetails"}
              modified_at: {type: string, format: date-time}
              expires_at: {type: string, format: date-time}
              size_vram: {type: integer}
              context_length: {type: integer}
    OllamaDescription:
      type: object
      required: [modified_at, details, model_info, template, capabilities]
      properties:
        modified_at: {type: string, format: date-time}
        details: {$ref: "#/components/schemas/OllamaDetails"}
        model_info: {type: object}
        template: {type: string, description: Jinja.}
        system: {type: string, description: An adapter's instruction.}
        capabilities:
          {type: array, items: {type: string, enum: [completion, tools, thinking, insert, embedding, rerank]}}
    OllamaPullRequest:
      allOf: [{$ref: "#/components/schemas/OllamaName"}]
      properties: {stream: {type: boolean, default: true}}
    OllamaPulled:
      type: object
      required: [status, model]
      properties: {status: {const: success}, model: {type: string, description: The name that it answers to.}}
    OllamaDeleted:
      type: object
      required: [model, deleted, freed_bytes]
      properties: {model: {type: string}, deleted: {const: true}, freed_bytes: {type: integer}}
    OllamaVersion:
      {type: object, required: [version, giveway], properties: {version: {type: string}, giveway: {type: string}}}

    # Models and adapters

    Model:
      type: object
      required: [id, object, created, owned_by, parent, max_model_len, task]
      properties:
        id: {type: string}
        object: {const: model}
        created: {type: integer}
        owned_by: {const: giveway}
        parent: {type: [string, "null"], description: "An adapter's base, or null for a model."}
        max_model_len: {type: integer}
        task: {$ref: "#/components/schemas/Task"}
    Task: {type: string, enum: [generate, embed, rerank]}
    KeepAlive:
      description: How long the model stays when it is idle, in seconds or as in `1h30m`. Below 0, it stays.
      type: [number, string]
    Memory:
      type: object
      required: [budget_bytes, held_bytes]
      properties: {budget_bytes: {type: integer}, held_bytes: {type: integer}}
    ModelState:
      description: A model that cannot be read has only the first four.
      type: object
      required: [id, object, source, status]
      properties:
        id: {type: string}
        object: {const: model}
        source: {type: string, enum: [named, models_dir, pulled]}
        status:
          type: object
          required: [value]
          properties:
            value: {type: string, enum: [unloaded, loading, loaded]}
            failed: {const: true}
            error: {type: string}
        task: {$ref: "#/components/schemas/Task"}
        architecture: {type: string}
        type: {type: string, description: "Of its weights in memory, such as `q8_0`."}
        max_model_len: {type: integer}
        file_bytes: {type: integer}
        memory_bytes: {type: integer, description: What it takes of the budget when it is loaded.}
        weight_bytes: {type: integer}
        in_use: {type: boolean}
        expires_in_s: {type: [number, "null"], description: "Until it is unloaded, if it is idle and does not stay."}
    ModelStates:
      type: object
      required: [object, data, memory]
      properties:
        object: {const: list}
        data: {type: array, items: {$ref: "#/components/schemas/ModelState"}}
        memory: {$ref: "#/components/schemas/Memory"}
    NamedModel: {type: object, required: [model], properties: {model: {type: string}}}
    LoadRequest:
      allOf: [{$ref: "#/components/schemas/NamedModel"}]
      properties: {keep_alive: {$ref: "#/components/schemas/KeepAlive"}}
    ModelMoved:
      type: object
      required: [success, model]
      properties:
        success: {const: true}
        model: {type: string}
        unloaded: {type: boolean, description: "Of an unload: false while the model is still in use."}
    NewName:
      description: At most 64 bytes. It must not start with `ft:`, or be the base's name.
      type: string
      maxLength: 64
      pattern: '^[^\x00-\x20\x7f/\\".]([^\x00-\x1f\x7f/\\"]*[^\x00-\x20\x7f/\\"])?$'
    Target:
      type: string
      enum: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj, qkv_proj, gate_up_proj, in_proj_qkv,
             in_proj_z, in_proj_b, in_proj_a, in_proj, out_proj, lm_head]
    Targets: {type: array, items: {$ref: "#/components/schemas/Target"}}
    PeftConfig:
      type: object
      required: [peft_type, task_type, base_model_name_or_path, r, lora_alpha, lora_dropout, bias,
        target_modules]
      properties:
        peft_type: {const: LORA}
        task_type: {const: CAUSAL_LM}
        base_model_name_or_path: {type: string}
        r: {type: integer}
        lora_alpha: {type: number}
        lora_dropout: {type: number}
        bias: {const: none}
        target_modules: {$ref: "#/components/schemas/Targets"}
        layers_to_transform: {type: array, items: {type: integer}}
        exclude_modules: {type: string}
    ExportPlan:
      type: object
      required: [object, adapter, source, base_mark, quant, bytes, files, warnings]
      properties:
        object: {const: export}
        adapter: {type: string}
        source: {type: string, description: The base's files that it is merged into.}
        base_mark: {type: string, description: "If the base is itself a merge of Giveway's, its mark. Otherwise empty."}
        quant: {type: string}
        bytes: {type: integer, description: Of the weights.}
        files: {type: array, items: {type: string}}
        warnings: {type: array, items: {type: string}}
    Adapter:
      type: object
      required: [id, object, base, created_at, source, short_name, rank, alpha, targets, bytes]
      properties:
        id: {type: string}
        object: {const: adapter}
        base: {type: string}
        created_at: {type: integer}
        source: {type: string, enum: [job, checkpoint, upload, flag, tinker]}
        short_name: {type: [string, "null"], description: Its job's `suffix`. The newest that has it answers to it.}
        rank: {type: integer}
        alpha: {type: number}
        targets: {$ref: "#/components/schemas/Targets"}
        instruction: {type: [string, "null"], description: The system message of conversations that start with none.}
        bytes: {type: integer}
    StableName:
      type: object
      required: [id, object, base, created_at, target, history]
      properties:
        id: {type: string}
        object: {const: stable_name}
        base: {type: string}
        created_at: {type: integer}
        target: {type: [string, "null"], description: "The last adapter of its history, or null for the base."}
        history: {type: array, items: {type: string}}

    # Files and jobs

    File:
      type: object
      required: [id, object, bytes, created_at, filename, purpose, status]
      properties:
        id: {type: string}
        object: {const: file}
        bytes: {type: integer}
        created_at: {type: integer}
        filename: {type: string}
        purpose: {type: string, enum: [fine-tune, batch, vision, user_data, evals, fine-tune-results, batch_output]}
        status: {const: processed}
        giveway:
          description: Only in files made from conversations. The held-out one has only `rows`.
          type: object
          required: [rows]
          properties:
            rows: {type: integer}
            method: {$ref: "#/components/schemas/Method"}
            new_rows: {type: integer}
            held_out_rows: {type: integer}
            validation_file: {type: [string, "null"]}
            skipped: {type: object, additionalProperties: {type: integer}, description: Counts of turns by reason.}
    Method: {type: string, enum: [supervised, dpo]}
    Schedule: {type: string, enum: [cosine, linear, constant], default: cosine}
    Fit:
      description: What happens to a row that is longer than `max_seq_len`.
      type: string
      enum: [refuse, skip, keep_tail, drop_oldest]
      default: refuse
    Pacing:
      type: object
      properties:
        max_slowdown_ppm: {type: integer, minimum: 1, maximum: 999999, description: How much slower turns may get.}
        share_ppm: {type: integer, minimum: 1, maximum: 999999, description: Training's share of busy time.}
      not: {required: [max_slowdown_ppm, share_ppm]}
    AskedTargets:
      description: PEFT's or GGUF's names, in an array or joined by commas. `all` is a layer's seven projections.
      type: [array, string]
      minItems: 1
      items:
        anyOf:
          - {$ref: "#/components/schemas/Target"}
          - {type: string, enum: [attn_q, attn_k, attn_v, attn_output, ffn_gate, ffn_up, ffn_down, output, all]}
    TopLayers: {type: integer, format: int32, minimum: 1, description: Adapts only this many of the last layers.}
    AskedHyperparameters:
      description: "`auto` is the same as leaving one out."
      type: object
      properties:
        n_epochs: {anyOf: [{type: integer, minimum: 1, maximum: 1000}, {type: string, enum: [auto, enough]}], default: 3}
        batch_size: {anyOf: [{type: integer, minimum: 1, maximum: 4096}, {const: auto}], default: 4}
        learning_rate_multiplier:
          {anyOf: [{type: number, minimum: 1.0e-6, maximum: 1.0e+6}, {const: auto}], default: 1}
        beta: {anyOf: [{type: number, minimum: 1.0e-6, maximum: 100}, {const: auto}], default: 0.1}
    AskedMethod: {type: object, properties: {hyperparameters: {$ref: "#/components/schemas/AskedHyperparameters"}}}
    MoreFiles:
      description: Ids of files whose rows follow the first one's.
      type: [array, string]
      maxItems: 999
      items: {type: string}
    RowFields:
      description: How a file's rows are read.
      type: object
      properties:
        columns:
          description: Letter case does not count. One that is left out goes by its usual names.
          type: object
          additionalProperties: false
          properties:
            input:
              description: The question's columns. A blank line goes between them.
              type: [array, string, "null"]
              maxItems: 64
              items: {type: string}
            output: {type: [string, "null"], description: The answer's.}
        instruction:
          type: string
          minLength: 1
          maxLength: 65536
          description: A system message for rows that start with none. By default, the adapter's own.
        holdout: {type: number, minimum: 0.000001, maximum: 0.9, description: The share of rows that `seed` holds out.}
        parse_special: {type: boolean, default: false, description: Rows of plain text may spell control tokens.}
    JobRequest:
      description: With no pacing, the job has the server's bound. `holdout` takes the place of `validation_file`.
      allOf: [{$ref: "#/components/schemas/Pacing"}, {$ref: "#/components/schemas/RowFields"}]
      dependentRequired: {check_file: [promote_to]}
      required: [training_file]
      properties:
        training_file: {type: string}
        more_training_files: {$ref: "#/components/schemas/MoreFiles"}
        validation_file: {type: string}
        model: {$ref: "#/components/schemas/ModelName", description: "An adapter's name goes on from it, in its shape."}
        suffix: {$ref: "#/components/schemas/NewName", description: The adapter's short name.}
        metadata: {type: object}
        hyperparameters: {$ref: "#/components/schemas/AskedHyperparameters"}
        method:
          description: With no `type` and no `dpo`, the first row decides. Its hyperparameters override the others.
          type: object
          properties:
            type: {$ref: "#/components/schemas/Method"}
            supervised: {$ref: "#/components/schemas/AskedMethod"}
            dpo: {$ref: "#/components/schemas/AskedMethod"}
        lora_config:
          description: By default, all seven projections of every layer.
          type: object
          properties:
            rank: {type: integer, minimum: 1, maximum: 512, default: 16}
            alpha: {type: number, minimum: 0.001, maximum: 10000, default: 32}
            targets: {$ref: "#/components/schemas/AskedTargets"}
            top_layers: {$ref: "#/components/schemas/TopLayers"}
        learning_rate: {type: number, minimum: 1.0e-12, maximum: 1.0e+30, default: 0.0002}
        schedule: {$ref: "#/components/schemas/Schedule"}
        seed: {type: integer, format: int64, description: Random by default.}
        shuffle: {type: boolean, default: true}
        max_seq_len:
          type: integer
          format: int32
          minimum: 2
          description: At most the model's context. By default, the longest that memory allows.
        fit: {$ref: "#/components/schemas/Fit"}
        promote_to: {$ref: "#/components/schemas/NewName", description: A stable name to move if the gate is passed.}
        check_file: {type: string, description: In place of the gate's own check set.}
        check_margin:
          {type: number, minimum: 0, maximum: 100, default: 0.25, description: The share by which its loss may grow.}
        dry_run: {type: boolean, default: false}
    Hyperparameters:
      type: object
      required: [n_epochs, batch_size, learning_rate_multiplier]
      properties:
        n_epochs: {oneOf: [{type: integer}, {const: enough}]}
        batch_size: {type: integer}
        learning_rate_multiplier: {type: number}
        beta: {type: number, description: Only under `method.dpo`.}
    MethodSettings:
      type: object
      required: [hyperparameters]
      properties: {hyperparameters: {$ref: "#/components/schemas/Hyperparameters"}}
    JobStatus: {type: string, enum: [queued, validating_files, running, paused, succeeded, failed, cancelled]}
    Job:
      description: Jobs from a state folder of format 1 lack the gate's fields.
      type: object
      required: [id, object, created_at, model, status, error, fine_tuned_model, finished_at, estimated_finish,
        organization_id, result_files, trained_tokens, metadata, training_file, validation_file, suffix,
        hyperparameters, method, seed, shuffle, learning_rate, schedule, lora_config, max_seq_len, fit,
        max_slowdown_ppm, share_ppm, giveway]
      properties:
        id: {type: string}
        object: {const: fine_tuning.job}
        created_at: {type: integer}
        model: {type: string, description: "The base, or the adapter that it goes on from."}
        status: {$ref: "#/components/schemas/JobStatus"}
        error:
          type: [object, "null"]
          required: [code, message, param]
          properties:
            code: {type: string, enum: [invalid_training_job, server_error]}
            message: {type: string}
            param: {type: "null"}
        fine_tuned_model: {type: [string, "null"]}
        finished_at: {type: [integer, "null"]}
        estimated_finish: {type: [integer, "null"]}
        organization_id: {const: local}
        result_files: {type: array, items: {type: string}}
        trained_tokens: {type: [integer, "null"]}
        metadata: {type: [object, "null"]}
        training_file: {type: string}
        more_training_files: {type: array, items: {type: string}}
        validation_file: {type: [string, "null"]}
        holdout: {type: [number, "null"]}
        columns:
          type: [object, "null"]
          required: [input, output]
          properties: {input: {type: array, items: {type: string}}, output: {type: [string, "null"]}}
        instruction: {type: [string, "null"]}
        parse_special: {type: boolean}
        suffix: {type: [string, "null"]}
        hyperparameters: {$ref: "#/components/schemas/Hyperparameters"}
        method:
          description: It has the key that its `type` spells.
          type: object
          required: [type]
          properties:
            type: {$ref: "#/components/schemas/Method"}
            supervised: {$ref: "#/components/schemas/MethodSettings"}
            dpo: {$ref: "#/components/schemas/MethodSettings"}
        seed: {type: integer}
        shuffle: {type: boolean}
        learning_rate: {type: number}
        schedule: {$ref: "#/components/schemas/Schedule"}
        lora_config:
          type: object
          required: [rank, alpha, targets, top_layers]
          properties:
            rank: {type: integer}
            alpha: {type: number}
            targets: {$ref: "#/components/schemas/Targets"}
            top_layers: {type: [integer, "null"]}
        max_seq_len: {type: integer}
        fit: {$ref: "#/components/schemas/Fit"}
        promote_to: {type: [string, "null"]}
        check_file: {type: [string, "null"]}
        check_margin: {type: number}
        max_slowdown_ppm: {type: [integer, "null"]}
        share_ppm: {type: [integer, "null"]}
        giveway: {$ref: "#/components/schemas/JobFigures"}
    JobFigures:
      allOf: [{$ref: "#/components/schemas/PacingFigures"}]
      required: [step, steps, tokens_done, tokens_total, tokens_per_s, eta_s, likely_eta_s, train_loss, valid_loss_before,
        valid_loss]
      properties:
        step: {type: integer}
        steps: {type: [integer, "null"]}
        epochs: {type: [integer, "null"], description: "With `enough`, this and `steps` are the most until it has trained."}
        tokens_done: {type: integer}
        tokens_total: {type: [integer, "null"]}
        tokens_per_s: {type: [number, "null"]}
        eta_s:
          type: [number, "null"]
          description: >-
            Null until three steps or three seconds of training have been measured under its pacing. With `enough` it is
            the most.
        likely_eta_s:
          type: [number, "null"]
          description: Less than `eta_s` where `enough` may stop the job early. `estimated_finish` follows from it.
        follows_server_bound: {type: boolean, description: "It named no pacing, so `POST /v1/settings` reaches it."}
        train_loss: {type: [number, "null"]}
        valid_loss_before: {type: [number, "null"]}
        valid_loss: {type: [number, "null"]}
        held_out_file: {type: [string, "null"], description: "The id of the rows that `holdout` set aside, as JSONL."}
        summary: {type: [string, "null"], description: "What training did, in plain words. Warnings are events."}
        gate: {oneOf: [{$ref: "#/components/schemas/Verdict"}, {type: "null"}]}
    PacingFigures:
      description: A window is a stretch in which training holds or shares the device. A figure with no sample is null.
      type: object
      required: [max_slowdown_ppm, share_ppm, slowdown_ppm_realized, decode_tps_no_window, decode_tps_in_window,
        decode_tps_no_window_recent, decode_tps_in_window_recent, windows, windows_while_busy, windows_on_side_lane,
        window_ms_last, window_ms_p50, window_ms_p95, window_ms_max, yielded_ms, standing_aside, stood_aside_ms,
        busy_window_ms, busy_yield_ms, turns_clean, turns_overlapped, turn_slowdown_ppm_p50, turn_slowdown_ppm_p95,
        turn_slowdown_ppm_max]
      properties:
        max_slowdown_ppm: {type: [integer, "null"]}
        share_ppm: {type: [integer, "null"]}
        slowdown_ppm_realized: {type: [integer, "null"], description: "The time that turns lost, over all their time."}
        decode_tps_no_window: {type: [number, "null"]}
        decode_tps_in_window: {type: [number, "null"]}
        decode_tps_no_window_recent: {type: [number, "null"]}
        decode_tps_in_window_recent: {type: [number, "null"]}
        windows: {type: integer}
        windows_while_busy: {type: integer}
        windows_on_side_lane: {type: integer}
        window_ms_last: {type: [number, "null"]}
        window_ms_p50: {type: [number, "null"]}
        window_ms_p95: {type: [number, "null"]}
        window_ms_max: {type: [number, "null"]}
        yielded_ms: {type: integer, description: The time that training was ready and did not run.}
        standing_aside: {type: boolean, description: Whether it now gives way to other programs.}
        stood_aside_ms: {type: integer, description: How long it has.}
        busy_window_ms: {type: integer, description: Busy time in windows.}
        busy_yield_ms: {type: integer, description: Busy time between windows.}
        turns_clean: {type: integer, description: Turns that met no window.}
        turns_overlapped: {type: integer}
        turn_slowdown_ppm_p50: {type: [integer, "null"]}
        turn_slowdown_ppm_p95: {type: [integer, "null"]}
        turn_slowdown_ppm_max: {type: [integer, "null"]}
    Verdict:
      description: The gate's decision. A test that it did not reach is null, and so is a figure that is not finite.
      type: object
      required: [to, against, held_out, check, pairing, passed, reason]
      properties:
        to: {type: string, description: The stable name.}
        against: {type: [string, "null"], description: "That name's target, or null for the base."}
        held_out: {$ref: "#/components/schemas/GateLosses"}
        check:
          allOf: [{$ref: "#/components/schemas/GateLosses"}]
          required: [margin, loss_limit]
          properties: {margin: {type: number}, loss_limit: {type: [number, "null"]}}
        pairing:
          description: How much likelier answers are after their own question than after another, in nats.
          type: [object, "null"]
          required: [held_out, training]
          properties: {held_out: {type: [number, "null"]}, training: {type: [number, "null"]}}
        passed: {type: boolean}
        reason: {type: string}
        promoted: {type: boolean, description: Absent until the decision has been acted on.}
    GateLosses:
      type: [object, "null"]
      required: [rows, loss_current, loss_new]
      properties: {rows: {type: integer}, loss_current: {type: [number, "null"]}, loss_new: {type: [number, "null"]}}
    JobEvent:
      type: object
      required: [id, object, created_at, level, message, type, data]
      properties:
        id: {type: string}
        object: {const: fine_tuning.job.event}
        created_at: {type: integer}
        level: {type: string, enum: [info, warn, error]}
        message: {type: string}
        type: {type: string, enum: [message, metrics]}
        data:
          description: Nothing, a step's figures, or the gate's decision.
          oneOf:
            - {type: object, maxProperties: 0}
            - type: object
              required: [step, total_steps, train_loss, learning_rate]
              properties:
                step: {type: integer}
                total_steps: {type: integer}
                train_loss: {type: number}
                learning_rate: {type: number}
            - {$ref: "#/components/schemas/Verdict"}
    DeletedCheckpoints:
      type: object
      required: [deleted_checkpoints, remaining_checkpoints, notices]
      properties:
        deleted_checkpoints: {type: array, items: {type: string}}
        remaining_checkpoints: {type: array, items: {type: string}, description: They still answer.}
        notices: {type: array, items: {type: string}, description: "What stayed and why, for a person to read."}
    Cleanup:
      allOf: [{$ref: "#/components/schemas/DeletedCheckpoints"}]
      required: [deleted_files, freed_bytes]
      properties:
        deleted_files:
          type: array
          items: {type: object, required: [id, filename], properties: {id: {type: string}, filename: {type: string}}}
        freed_bytes: {type: integer}
    Checkpoint:
      type: object
      required: [id, object, created_at, fine_tuning_job_id, fine_tuned_model_checkpoint, step_number, metrics,
        deleted]
      properties:
        id: {type: string}
        object: {const: fine_tuning.job.checkpoint}
        created_at: {type: integer}
        fine_tuning_job_id: {type: string}
        fine_tuned_model_checkpoint: {type: string, description: Its name as a `model`.}
        step_number: {type: integer}
        deleted: {type: boolean, description: "Its weights have been deleted, so that name no longer answers."}
        metrics:
          type: object
          required: [step, epoch, seconds, train_loss, valid_loss, full_valid_loss]
          properties:
            step: {type: integer}
            epoch: {type: integer, description: From 1.}
            seconds: {type: number}
            train_loss: {type: number}
            valid_loss: {type: [number, "null"]}
            full_valid_loss: {type: [number, "null"]}
    Report:
      type: object
      required: [object, method, would_train, rows, rows_kept, rows_truncated, rows_skipped, rows_too_long,
        too_long_lines, fit, max_seq_len, tokens, trained_tokens, row_tokens, epochs, steps, memory_mib, disk_mib,
        disk_peak_mib, expected_s, likely_s, warnings, sample, validation]
      properties:
        object: {const: fine_tuning.report}
        method: {$ref: "#/components/schemas/Method"}
        would_train: {type: boolean, description: "If not, the last warning says why."}
        rows: {type: integer}
        rows_kept: {type: integer}
        rows_truncated: {type: integer}
        rows_skipped: {type: integer}
        rows_too_long: {type: integer}
        too_long_lines: {type: array, maxItems: 10, items: {type: integer}}
        fit: {$ref: "#/components/schemas/Fit"}
        max_seq_len: {type: integer}
        tokens: {type: integer}
        trained_tokens: {type: integer}
        row_tokens:
          type: [object, "null"]
          required: [min, p50, p95, max]
          properties: {min: {type: integer}, p50: {type: integer}, p95: {type: integer}, max: {type: integer}}
        epochs: {type: integer}
        stops_when_enough: {type: boolean, description: "If so, `epochs` and all that follows from it are the most."}
        steps: {type: integer}
        memory_mib: {type: integer}
        disk_mib: {type: integer, description: "The adapter and its checkpoints, which stay."}
        disk_peak_mib: {type: integer, description: "With the resume files, which go when the job ends."}
        expected_s: {type: number, description: "On an idle server, if every planned step is run."}
        likely_s: {type: number, description: Less than `expected_s` where `enough` may stop the job early.}
        warnings: {type: array, items: {type: string}, description: They name each field that is not used.}
        sample:
          description: The first row that trains, with its trained parts marked.
          type: [object, "null"]
          required: [line, parts]
          properties:
            line: {type: integer}
            sequences:
              type: integer
              description: A template that rewrites past turns gives one for each. `parts` has the first 32.
            parts:
              type: array
              items:
                type: object
                required: [text, trained]
                properties: {text: {type: string}, trained: {type: boolean}, sequence: {type: integer}}
        validation:
          type: [object, "null"]
          required: [rows, tokens, trained_tokens, rows_too_long]
          properties:
            rows: {type: integer}
            tokens: {type: integer}
            trained_tokens: {type: integer}
            rows_too_long: {type: integer}

    # Learning

    StoredTurn:
      type: object
      required: [id, object, created, model, choices, usage, metadata, giveway]
      properties:
        id: {type: string}
        object: {const: chat.completion}
        created: {type: integer}
        model: {type: string, description: As it was asked for.}
        choices:
          type: array
          items:
            type: object
            required: [index, message, logprobs, finish_reason]
            properties:
              index: {type: integer}
              message: {$ref: "#/components/schemas/StoredMessage"}
              logprobs: {type: "null"}
              finish_reason: {$ref: "#/components/schemas/FinishReason"}
        usage: {$ref: "#/components/schemas/TokenCounts"}
        metadata: {type: object}
        giveway:
          type: object
          required: [route, adapter, conversation, feedback]
          properties:
            route: {type: string}
            adapter: {type: [string, "null"], description: "The one that answered, or null for the base."}
            conversation: {type: string}
            feedback: {oneOf: [{$ref: "#/components/schemas/Feedback"}, {type: "null"}]}
            held_out: {type: boolean, description: Absent until it has feedback.}
    StoredMessage:
      type: object
      required: [role, content]
      properties:
        role: {type: string, enum: [system, user, assistant, tool]}
        content: {type: string}
        name: {type: string}
        reasoning_content: {type: string}
        tool_call_id: {type: string}
        tool_calls: {type: array, items: {$ref: "#/components/schemas/ToolCall"}}
    Conversation:
      type: object
      required: [id, object, created_at, held_out, turns, judged, opening]
      properties:
        id: {type: string}
        object: {const: chat.conversation}
        created_at: {type: integer}
        held_out: {type: [boolean, "null"], description: Kept out of training. Null until it has feedback.}
        turns: {type: integer}
        judged: {type: integer, description: Turns that have feedback.}
        opening: {type: string, description: Up to 80 characters of the message that its first turn answered.}
    TurnMetadata:
      type: object
      description: Kept with a stored turn. At most 64 KiB.
      properties:
        giveway_conversation:
          type: string
          pattern: "^conv-[a-z0-9]{24}$"
          description: The turn's conversation, new or stored. Without it, the turn joins the one that its messages go on from.
    FeedbackRequest:
      description: >-
        It needs a `rating` or a `correction`. For a turn that is not stored it takes `messages` that end with the reply,
        and stores that turn, with `model`, `metadata`, `finish_reason` and the conversation's other fields. With the
        completion's `id` as well, the turn is stored under that id, and only once.
      allOf:
        - {$ref: "#/components/schemas/ChatConversation"}
        - anyOf: [{required: [id]}, {required: [messages], properties: {messages: {minItems: 2}}}]
        - anyOf: [{required: [rating]}, {required: [correction]}]
      properties:
        id: {type: string, description: A stored turn's.}
        rating: {type: string, enum: [good, bad], default: bad, description: "`good` cannot go with a correction."}
        correction: {type: string, pattern: '[^ \t\r\n]', description: The whole reply as it should have been.}
        choice: {type: integer, format: int32, minimum: 0, default: 0, description: Which of the turn's replies.}
        model: {$ref: "#/components/schemas/ModelName"}
        metadata: {$ref: "#/components/schemas/TurnMetadata"}
        finish_reason: {$ref: "#/components/schemas/FinishReason", default: stop}
    Feedback:
      type: object
      required: [rating, correction, choice, created_at]
      properties:
        rating: {type: string, enum: [good, bad]}
        correction: {type: [string, "null"]}
        choice: {type: integer}
        created_at: {type: integer}
    Evaluation:
      type: object
      required: [object, file, rows, warnings, results]
      properties:
        object: {const: evaluation}
        file: {type: string}
        rows: {type: integer}
        warnings: {type: array, items: {type: string}}
        results:
          type: array
          items:
            type: object
            required: [model, adapter, loss, exact_match, exact_rows, preference_loss]
            properties:
              model: {type: string, description: As it was asked for.}
              adapter: {type: [string, "null"]}
              loss: {type: [number, "null"], description: Null if it is not finite.}
              exact_match: {type: number, description: The share of rows whose answer greedy decoding would give.}
              exact_rows: {type: integer}
              matching_rows:
                type: [integer, "null"]
                description: Those that match but for letter case and outer space. It needs `show_wrong` or `all_rows`.
              replies:
                type: array
                description: Of a row with several trained turns, the first wrong one, or else the last.
                items:
                  type: object
                  required: [filename, line, question, expected, reply, exact, matches]
                  properties:
                    filename: {type: string}
                    line: {type: integer}
                    question: {type: string}
                    expected: {type: string}
                    reply: {type: string, description: "Greedy, and cut at twice the expected tokens and 32 more."}
                    exact: {type: boolean}
                    matches: {type: boolean}
              preference_loss: {type: [number, "null"], description: "For pairs, DPO's loss with no reference."}

    # The server

    Status:
      description: >-
        `model`, `devices`, `ctx_size`, `parallel`, `cache`, `record` and `learn` are the first base's, and null or
        empty if there is none. The rest is of all models.
      type: object
      required: [model, version, kernels, devices, threads, uptime_s, ctx_size, parallel, queue_limit, max_slowdown_ppm,
        machine, turns, cache, slices, time_ms, totals, disk, job, record, learn, models, memory, batch, computations,
        tinker]
      properties:
        model: {type: [string, "null"]}
        models: {type: array, items: {$ref: "#/components/schemas/ModelState"}}
        memory: {$ref: "#/components/schemas/Memory"}
        batch: {description: The batch that is running., oneOf: [{$ref: "#/components/schemas/Batch"}, {type: "null"}]}
        computations: {type: integer, description: "Embeddings, rerankings and loads that are under way."}
        tinker: {$ref: "#/components/schemas/TinkerStatus"}
        version: {type: string}
        kernels: {type: string}
        drafts:
          description: The sources of the first chat model's drafts.
          type: array
          items: {type: string, enum: [lookup, model, prediction_layer]}
        devices:
          type: array
          items: {type: object, required: [name, layers], properties: {name: {type: string}, layers: {type: integer}}}
        threads: {type: integer, description: The most that it uses.}
        machine:
          description: How the CPU is shared with other programs.
          type: object
          required: [serving_threads, background_threads, cores_wanted_by_others, standing_aside, dedicated]
          properties:
            serving_threads: {type: integer}
            background_threads: {type: integer}
            cores_wanted_by_others: {type: number}
            standing_aside: {type: boolean, description: "Background work gives way to them, or would if there were any."}
            dedicated: {type: boolean}
        uptime_s: {type: number}
        ctx_size: {type: [integer, "null"]}
        parallel: {type: [integer, "null"]}
        queue_limit: {type: integer}
        max_slowdown_ppm: {type: integer, description: The bound of a job that names no pacing.}
        turns:
          type: array
          items:
            type: object
            required: [id, model, tier, state, priority, prompt_tokens, read_tokens, generated_tokens, gave_way, age_ms]
            properties:
              id: {type: integer}
              model: {type: string}
              tier: {type: string, enum: [default, flex, batch]}
              state: {type: string, enum: [queued, reading, decoding, paused]}
              priority: {type: integer}
              prompt_tokens: {type: integer}
              read_tokens: {type: integer}
              generated_tokens: {type: integer}
              gave_way: {type: integer}
              age_ms: {type: number}
        cache:
          description: In pages, of `page_tokens` each.
          type: [object, "null"]
          required: [pages, free, cached, held, page_bytes, page_tokens, sliding]
          properties:
            pages: {type: integer}
            free: {type: integer}
            cached: {type: integer}
            held: {type: integer}
            page_bytes: {type: integer}
            page_tokens: {type: integer}
            sliding:
              description: The pool of the sliding layers, if they have their own.
              type: [object, "null"]
              required: [pages, free, cached, held, page_bytes, reserved]
              properties:
                pages: {type: integer}
                free: {type: integer}
                cached: {type: integer}
                held: {type: integer}
                page_bytes: {type: integer}
                reserved: {type: integer, description: The most that the turns in progress can come to hold at once.}
        slices:
          type: object
          required: [slice_ms, count, overruns, longest_ms]
          properties:
            slice_ms: {type: number}
            count: {type: integer}
            overruns: {type: integer, description: Slices that took more than twice `slice_ms`.}
            longest_ms: {type: number}
        time_ms:
          description: The device's time by the kind of work.
          type: object
          required: [read, decode, train, flex]
          additionalProperties: {type: number}
        totals:
          type: object
          required: [turns, prompt_tokens, cached_tokens, generated_tokens, restored_tokens, drafted_tokens,
            accepted_tokens, gave_way, paused_for_pages, encoded_tiles]
          properties:
            turns: {type: integer}
            prompt_tokens: {type: integer}
            cached_tokens: {type: integer}
            generated_tokens: {type: integer}
            restored_tokens: {type: integer, description: From the disk cache.}
            encoded_tiles: {type: integer, description: Of images. Most families take an image as one tile.}
            drafted_tokens: {type: integer}
            accepted_tokens: {type: integer, description: Among the drafted ones.}
            gave_way: {type: integer}
            paused_for_pages: {type: integer}
        disk:
          description: The state folders.
          type: object
          required: [total_bytes, files_bytes, adapters_bytes, checkpoints_bytes, resume_bytes, database_bytes,
            pages_bytes]
          additionalProperties: {type: integer}
        job:
          description: The job that has the device.
          oneOf:
            - allOf: [{$ref: "#/components/schemas/JobFigures"}]
              required: [id, status]
              properties: {id: {type: string}, status: {$ref: "#/components/schemas/JobStatus"}}
            - {type: "null"}
        record: {type: boolean, description: Whether every turn is stored.}
        learn:
          description: The rule of `--learn`, which starts a round when `new_corrections` reaches `after`.
          type: [object, "null"]
          required: [name, after, new_corrections]
          properties:
            name: {type: string}
            after: {type: integer}
            new_corrections: {type: integer}
            problem: {type: string, description: "Why the last round failed or could not start, if it did."}
    Timeline:
      type: object
      required: [now_ms, spans, gave_way]
      properties:
        now_ms: {type: number, description: "The server's clock, which the other times are on: ms since it started."}
        spans:
          type: array
          items:
            type: object
            required: [kind, start_ms, end_ms, turns, job]
            properties:
              kind: {type: string, enum: [read, decode, train, flex]}
              start_ms: {type: number}
              end_ms: {type: number}
              turns: {type: array, items: {type: integer}, description: Their ids. Background work has none.}
              job: {type: [string, "null"], description: "Whose training it was, if it was a job's."}
        gave_way:
          type: array
          items:
            type: object
            required: [at_ms, turn, to]
            properties: {at_ms: {type: number}, turn: {type: integer}, to: {type: integer}}
    Props:
      type: object
      required: [default_generation_settings, total_slots, model_alias, model_path, modalities, chat_template,
        bos_token, eos_token, build_info]
      properties:
        default_generation_settings:
          type: object
          required: [n_ctx, params]
          properties:
            n_ctx: {type: integer}
            params:
              type: object
              required: [temperature, top_k, top_p, min_p, repeat_penalty]
              properties:
                temperature: {type: number}
                top_k: {type: integer}
                top_p: {type: number}
                min_p: {type: number}
                repeat_penalty: {type: number}
        total_slots: {type: integer}
        model_alias: {type: string}
        model_path: {type: string, description: "The base's name, and no path."}
        modalities:
          {type: object, required: [vision, audio], properties: {vision: {type: boolean}, audio: {const: false}}}
        chat_template: {type: string}
        bos_token: {type: string}
        eos_token: {type: string}
        build_info: {type: string}

    # /train

    GgufName:
      description: A bare file name in `--train-dir`, of at most 200 bytes.
      type: string
      maxLength: 200
      pattern: '^[^\x00-\x1f/\\.][^\x00-\x1f/\\]*\.gguf$'
    TrainExamples:
      type: object
      properties:
        examples:
          type: array
          minItems: 1
          items:
            description: A row in any form that a training file takes. These are the usual two.
            type: object
            properties:
              prompt: {type: [string, number, array], items: {$ref: "#/components/schemas/ChatMessage"}}
              completion: {type: [string, number, array], items: {$ref: "#/components/schemas/ChatMessage"}}
              messages: {type: array, minItems: 1, maxItems: 16384, items: {$ref: "#/components/schemas/ChatMessage"}}
              tools: {type: [array, string], maxItems: 1024, items: {$ref: "#/components/schemas/ChatTool"}}
        window:
          type: integer
          format: int32
          minimum: 1
          default: 256
          description: At most the model's context. A row may hold one token more.
        fit:
          type: string
          enum: [left, middle]
          description: A longer row loses its start, or its oldest exchanges. By default it is refused.
    TrainRequest:
      description: >-
        With no pacing, `share_ppm` is 250000. `chunk`, `recompute`, `exact` and `walk_*` are taken, and listed in the
        status as `ignored`.
      allOf: [{$ref: "#/components/schemas/TrainExamples"}, {$ref: "#/components/schemas/Pacing"}]
      oneOf: [{required: [text]}, {required: [examples]}]
      required: [out]
      properties:
        out: {$ref: "#/components/schemas/GgufName"}
        text: {type: string, description: "One long text, which is split into windows."}
        parse_special: {type: boolean, default: false, description: Whether plain text may spell control tokens.}
        rank: {type: integer, minimum: 1, maximum: 512, default: 8}
        alpha: {type: number, minimum: 0.001, maximum: 10000, default: 16}
        targets: {$ref: "#/components/schemas/AskedTargets", default: "attn_q,attn_v"}
        top_layers: {$ref: "#/components/schemas/TopLayers"}
        epochs: {type: integer, minimum: 1, maximum: 1000, default: 1}
        lr: {type: number, minimum: 1.0e-12, maximum: 1.0e+30, default: 1.0e-5}
        val_split: {type: number, minimum: 0, maximum: 0.99, default: 0.1}
        seed: {type: integer, format: int64, default: 42}
        yield: {type: boolean, default: true, description: "False overrides the pacing, with a share of 999999."}
        memory_budget_mib: {type: integer, format: int32, minimum: 1}
    TrainStatus:
      allOf: [{$ref: "#/components/schemas/PacingFigures"}]
      required: [state, out, adapter, error, pause_requested, paused, waiting_for_serving, batch, batch_max, examples,
        examples_truncated, examples_skipped, skipped_indices, window, chunk, n_layer, layers_adapted, trainable_tokens,
        eval_trainable_tokens, graph_mib, context_mib, ignored, epochs]
      properties:
        state: {type: string, enum: [idle, preparing, running, done, cancelled, error]}
        out: {type: [string, "null"]}
        adapter: {type: [string, "null"], description: "The file's path, once it is done."}
        error: {type: [string, "null"]}
        pause_requested: {type: boolean}
        paused: {type: boolean}
        waiting_for_serving: {type: boolean}
        batch: {type: integer, description: Steps done in this epoch.}
        batch_max: {type: integer, description: Steps in an epoch.}
        examples: {type: integer}
        examples_truncated: {type: integer}
        examples_skipped: {type: integer}
        skipped_indices: {type: array, items: {type: integer}}
        window: {type: integer}
        chunk: {type: integer, description: The same as `window`.}
        n_layer: {type: integer}
        layers_adapted: {type: integer}
        trainable_tokens: {type: integer}
        eval_trainable_tokens: {type: integer}
        graph_mib: {type: integer}
        context_mib: {const: 0}
        ignored: {type: array, items: {type: string}}
        epochs:
          type: array
          items:
            type: object
            required: [epoch, train_loss, eval_loss, seconds, train_tok_s]
            properties:
              epoch: {type: integer, description: From 0.}
              train_loss: {type: number}
              eval_loss: {type: [number, "null"]}
              seconds: {type: number}
              train_tok_s: {type: number}
    Measurement:
      type: object
      required: [ok, window, examples]
      properties:
        ok: {const: true}
        window: {type: integer}
        examples:
          type: array
          items:
            type: object
            required: [index, tokens_full, tokens_min, tokens_trained, fit]
            properties:
              index: {type: integer}
              tokens_full: {type: integer}
              tokens_min: {type: integer, description: With all the history that can be dropped gone.}
              tokens_trained: {type: integer, description: The length after `fit`.}
              fit: {type: string, enum: [kept, truncated, skipped]}

    # Tinker

    TinkerMetadata: {type: object, description: Up to 64 KiB. Values that are not text are kept as JSON.}
    TinkerSessionRequest:
      type: object
      properties:
        display_name: {type: string, maxLength: 256, description: Shown in the status.}
        user_metadata: {$ref: "#/components/schemas/TinkerMetadata"}
    TinkerModelRequest:
      type: object
      required: [session_id, model_seq_id, base_model, lora_config]
      properties:
        session_id: {type: string}
        model_seq_id: {type: integer, description: It numbers the session's training clients.}
        base_model: {type: string, description: "Any name of a base, or its id on the hub."}
        user_metadata: {$ref: "#/components/schemas/TinkerMetadata"}
        lora_config:
          type: object
          properties:
            rank: {type: integer, minimum: 1, maximum: 512, default: 32}
            seed: {type: integer}
            train_attn: {type: boolean, default: true}
            train_mlp: {type: boolean, default: true}
            train_unembed: {type: boolean, default: true}
    TinkerLoadRequest:
      type: object
      required: [session_id, model_seq_id, path]
      properties:
        session_id: {type: string}
        model_seq_id: {type: integer}
        path: {type: string, description: "A `tinker://` path, or any other name of an adapter."}
        optimizer: {type: boolean, default: false, description: Take the optimizer's state too.}
        base_model: {type: string, description: Another file of the same base.}
        user_metadata: {$ref: "#/components/schemas/TinkerMetadata"}
    TinkerStepRequest:
      type: object
      required: [model_id, seq_id, adam_params]
      properties:
        model_id: {type: string}
        seq_id: {type: integer, minimum: 1, description: It numbers the training client's requests.}
        adam_params:
          type: object
          properties:
            learning_rate: {type: number, minimum: 0, maximum: 10, default: 0.0001}
            beta1: {type: number, minimum: 0, maximum: 0.999999, default: 0.9}
            beta2: {type: number, minimum: 0, maximum: 0.999999, default: 0.95}
            eps: {type: number, exclusiveMinimum: 0, maximum: 1, default: 1.0e-12}
            weight_decay: {type: number, minimum: 0, maximum: 1000, default: 0}
            grad_clip_norm: {type: number, minimum: 0, default: 0, description: 0 does not clip.}
    TinkerSaveRequest:
      type: object
      required: [model_id, seq_id]
      properties:
        model_id: {type: string}
        seq_id: {type: integer, minimum: 1}
        path: {$ref: "#/components/schemas/NewName"}
        overwrite: {type: boolean, default: false}
        ttl_seconds: {type: integer, minimum: 1}
        user_metadata: {$ref: "#/components/schemas/TinkerMetadata"}
        sampling_session_seq_id: {type: integer, description: Required without `path`.}
        kind:
          type: string
          enum: [snapshot, inflight]
          description: A sampling client that is `inflight` follows the later ones of its training client.
    TinkerSamplerRequest:
      type: object
      required: [session_id, sampling_session_seq_id]
      properties:
        session_id: {type: string}
        sampling_session_seq_id: {type: integer, description: It numbers the session's sampling clients.}
        base_model: {type: string}
        model_path: {type: string, description: "A `tinker://` path, or any other name of an adapter."}
    TinkerSampleRequest:
      type: object
      required: [sampling_session_id, seq_id, prompt]
      properties:
        sampling_session_id: {type: string}
        seq_id: {type: integer}
        num_samples: {type: integer, minimum: 1, maximum: 128, default: 1}
        prompt:
          type: object
          required: [chunks]
          properties:
            chunks:
              type: array
              items:
                type: object
                required: [tokens]
                properties: {type: {const: encoded_text}, tokens: {type: array, items: {type: integer, minimum: 0}}}
        sampling_params:
          type: object
          properties:
            max_tokens: {type: integer, minimum: 0}
            seed: {type: integer}
            temperature: {type: number, minimum: 0, maximum: 100, default: 1}
            top_k: {type: integer, minimum: -1, default: -1}
            top_p: {type: number, minimum: 0, maximum: 1, default: 1}
            stop:
              description: Text or tokens. An empty list turns the model's end tokens off too.
              anyOf: [{type: string}, {type: array, items: {type: string}}, {type: array, items: {type: integer}}]
        prompt_logprobs: {type: boolean, default: false}
        prompt_logprobs_last_n: {type: integer, minimum: 1}
        topk_prompt_logprobs: {type: integer, minimum: 0, maximum: 64, default: 0}
        topk_sample_logprobs: {type: integer, minimum: 0, maximum: 64, default: 0}
    TinkerCursor:
      type: object
      required: [offset, limit, total_count]
      properties: {offset: {type: integer}, limit: {type: integer}, total_count: {type: integer}}
    TinkerCheckpoint:
      type: object
      required: [checkpoint_id, checkpoint_type, time, tinker_path, size_bytes, user_metadata, expires_at, base_model]
      properties:
        checkpoint_id: {type: string}
        checkpoint_type: {type: string, enum: [training, sampler]}
        time: {type: string, format: date-time}
        tinker_path: {type: string, description: Its full name as an adapter.}
        size_bytes: {type: integer}
        user_metadata: {type: object}
        expires_at: {type: [string, "null"]}
        base_model: {type: string}
    TinkerRun:
      type: object
      required: [training_run_id, base_model, is_lora, lora_rank, last_request_time, user_metadata]
      properties:
        training_run_id: {type: string}
        base_model: {type: string}
        is_lora: {const: true}
        lora_rank: {type: integer}
        last_request_time: {type: string, format: date-time}
        user_metadata: {type: object}
        last_checkpoint: {$ref: "#/components/schemas/TinkerCheckpoint"}
        last_sampler_checkpoint: {$ref: "#/components/schemas/TinkerCheckpoint"}
    TinkerStatus:
      type: object
      required: [sessions, training_clients, sampling_clients, sample_requests]
      properties:
        sessions: {type: integer}
        sampling_clients: {type: integer}
        sample_requests: {type: integer, description: Groups that wait or run.}
        training_clients:
          type: array
          items:
            type: object
            required: [id, name, model, rank, steps, tokens, computed_tokens, requests]
            properties:
              id: {type: string}
              name: {type: [string, "null"], description: Its session's `display_name`.}
              model: {type: string}
              rank: {type: integer}
              steps: {type: integer}
              tokens: {type: integer, description: Of all datums.}
              computed_tokens: {type: integer, description: Those that went through the model. A shared prompt counts once.}
              requests: {type: integer, description: That wait or run.}
