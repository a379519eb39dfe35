/*
 * Implicit heat conduction on a distributed grid. Usage: petsc_heat FAULT, where FAULT is none, nan
 * or bit. The last rank applies it to the right-hand side of the third step.
 */
#include <petscdmda.h>
#include <petscksp.h>

enum { GRID_SIZE = 16, STEP_COUNT = 5, FAULTY_STEP = 2 };

static void assemble_matrix(DM grid, Mat matrix)
{
    DMDALocalInfo info;

    DMDAGetLocalInfo(grid, &info);
    for (PetscInt j = info.ys; j < info.ys + info.ym; j++) {
        for (PetscInt i = info.xs; i < info.xs + info.xm; i++) {
            MatStencil columns[] = {{.i = i, .j = j},
                                    {.i = i - 1, .j = j},
                                    {.i = i + 1, .j = j},
                                    {.i = i, .j = j - 1},
                                    {.i = i, .j = j + 1}};

            MatSetValuesStencil(matrix, 1, columns, 5, columns,
                                (PetscScalar[]){2.2, -0.3, -0.3, -0.3, -0.3}, INSERT_VALUES);
        }
    }
    MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY);
    MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

static void add_source(DM grid, Vec right_side, int step, const char *fault)
{
    DMDALocalInfo info;
    PetscScalar **cells;

    DMDAGetLocalInfo(grid, &info);
    DMDAVecGetArray(grid, right_side, &cells);
    for (PetscInt j = info.ys; j < info.ys + info.ym; j++)
        for (PetscInt i = info.xs; i < info.xs + info.xm; i++)
            cells[j][i] += 0.01 * (i + 3 * j + 1); /* the source */
    if (step == FAULTY_STEP && info.ys + info.ym == GRID_SIZE && info.xs + info.xm == GRID_SIZE) {
        PetscScalar *cell = &cells[GRID_SIZE - 4][GRID_SIZE - 5];

        if (strcmp(fault, "nan") == 0)
            *cell *= log(1 - *cell); /* the logarithm */
        if (strcmp(fault, "bit") == 0)
            *(volatile uint64_t *)cell ^= 1 << 8; /* flips a bit */
    }
    DMDAVecRestoreArray(grid, right_side, &cells);
}

int main(int argc, char **argv)
{
    Vec temperature, right_side;
    PetscReal norm;
    Mat matrix;
    KSP solver;
    DM grid;

    PetscInitialize(&argc, &argv, NULL, NULL);
    DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DMDA_STENCIL_STAR,
                 GRID_SIZE, GRID_SIZE, PETSC_DECIDE, PETSC_DECIDE, 1, 1, NULL, NULL, &grid);
    DMSetUp(grid);
    DMCreateMatrix(grid, &matrix);
    assemble_matrix(grid, matrix);
    MatCreateVecs(matrix, &temperature, &right_side);
    KSPCreate(PETSC_COMM_WORLD, &solver);
    KSPSetOperators(solver, matrix, matrix);
    KSPSetFromOptions(solver);
    for (int step = 0; step < STEP_COUNT; step++) {
        VecCopy(temperature, right_side);
        add_source(grid, right_side, step, argv[1]);
        KSPSolve(solver, right_side, temperature);
        VecNorm(temperature, NORM_2, &norm);
        PetscPrintf(PETSC_COMM_WORLD, "step %d: %.17g\n", step, (double)norm);
    }
    return PetscFinalize();
}
