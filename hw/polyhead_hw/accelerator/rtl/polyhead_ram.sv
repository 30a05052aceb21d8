// A memory of ROWS rows, each of PACK words. A row is written whole and read a word at a time,
// two `read` cycles after its address. It is cut into banks of one primitive's depth, so that no
// tool rounds the whole up to a power of two. With FILE it is a ROM that loads FILE_<bank>.mem.
module polyhead_ram #(
    parameter int WIDTH = 8,
    parameter int PACK = 1,
    parameter int ROWS = 2,
    parameter int BANK_ROWS = 2,  // a power of two, or at least ROWS
    parameter STYLE = "distributed",
    /* verilator lint_off UNUSEDPARAM */
    parameter OWNER = "",  // in simulation, +OWNER_data=FOLDER/ says where the files lie
    /* verilator lint_on UNUSEDPARAM */
    parameter FILE = "",
    localparam int ROW_BITS = ROWS > 1 ? $clog2(ROWS) : 1,
    localparam int PART_BITS = PACK > 1 ? $clog2(PACK) : 1
) (
    input  logic                  clk,
    input  logic                  write,
    input  logic [  ROW_BITS-1:0] write_row,
    input  logic [PACK*WIDTH-1:0] write_data,
    input  logic                  read,
    input  logic [  ROW_BITS-1:0] read_row,
    input  logic [ PART_BITS-1:0] read_part,
    input  logic                  read_zero,   // give zero instead
    output logic [     WIDTH-1:0] read_data
);
  localparam int BANKS = (ROWS + BANK_ROWS - 1) / BANK_ROWS;
  localparam bit IN_BLOCKS = 88'(STYLE) != "distributed";  // where the last bank is whole
  localparam int LOW_BITS = BANKS > 1 ? $clog2(BANK_ROWS) : ROW_BITS;
  localparam int BANK_BITS = BANKS > 1 ? ROW_BITS - LOW_BITS : 1;

  wire [BANK_BITS-1:0] write_bank = BANK_BITS'(write_row >> LOW_BITS);
  wire [BANK_BITS-1:0] read_bank = BANK_BITS'(read_row >> LOW_BITS);
  logic [PACK-1:0][WIDTH-1:0] rows[BANKS];

  for (genvar bank = 0; bank < BANKS; bank++) begin : g_bank
    localparam int LEFT = ROWS - bank * BANK_ROWS;
    localparam int SIZE = LEFT > BANK_ROWS || (BANKS > 1 && IN_BLOCKS) ? BANK_ROWS : LEFT;
    localparam int BITS = SIZE > 1 ? $clog2(SIZE) : 1;
    (* ram_style = STYLE, rom_style = STYLE *) logic [PACK*WIDTH-1:0] memory[SIZE];
    logic [PACK*WIDTH-1:0] row;

    always_ff @(posedge clk) if (read && read_bank == bank) row <= memory[read_row[BITS-1:0]];
    assign rows[bank] = row;

    if (FILE == "") begin : g_writable
      always_ff @(posedge clk)
        if (write && write_bank == bank) memory[write_row[BITS-1:0]] <= write_data;
    end else begin : g_constant
      localparam NAME = {FILE, "_", 8'(48 + bank / 10), 8'(48 + bank % 10), ".mem"};
      wire unused = &{write, write_bank, write_data};
`ifndef SYNTHESIS
      initial begin
        automatic string folder = "";
        automatic int found;
        void'($value$plusargs({OWNER, "_data=%s"}, folder));
        found = $fopen({folder, NAME}, "r");
        if (found == 0) $fatal(1, "%s%s is missing", folder, NAME);
        $fclose(found);
        $readmemh({folder, NAME}, memory);
      end
`else
      initial $readmemh(NAME, memory);
`endif
    end
  end

  logic [BANK_BITS-1:0] bank_q;
  logic [PART_BITS-1:0] part_q;
  logic zero_q;
  wire [PACK-1:0][WIDTH-1:0] chosen = rows[BANKS>1?bank_q : 0];

  always_ff @(posedge clk)
    if (read) begin
      {bank_q, part_q, zero_q} <= {read_bank, read_part, read_zero};
      read_data <= zero_q ? '0 : chosen[PACK>1?part_q : 0];
    end
endmodule
